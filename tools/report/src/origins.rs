//! The input file that a part of a link came from, although all bitcode is compiled as one.

use rustc_hash::FxHashMap;
use sotrim_cfg::InputId;

use crate::LinkOutput;
use crate::names::base;

pub struct InputFiles<'a> {
    output: LinkOutput<'a>,
    /// The bitcode file that defines each name, or `None` if several do.
    homes: FxHashMap<&'a [u8], Option<&'a str>>,
}

impl<'a> InputFiles<'a> {
    pub fn new(output: &LinkOutput<'a>) -> InputFiles<'a> {
        let mut homes = FxHashMap::default();
        for (file, names) in output.bitcode.iter().flat_map(|merged| &merged.files) {
            for name in names {
                let home = homes.entry(base(name)).or_insert(Some(file.as_str()));
                if *home != Some(file.as_str()) {
                    *home = None;
                }
            }
        }
        InputFiles {
            output: *output,
            homes,
        }
    }

    pub fn file(&self, input: Option<InputId>, name: &[u8]) -> Option<&'a str> {
        let file = self.output.program.inputs[input?].name.as_str();
        let is_merged = self
            .output
            .bitcode
            .is_some_and(|merged| merged.name == file);
        match self.homes.get(base(name)) {
            Some(&Some(home)) if is_merged => Some(home),
            _ => Some(file),
        }
    }
}
