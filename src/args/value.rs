//! The values of options.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sotrim_cfg::Name;
use sotrim_emit::BuildId;
use sotrim_isa::Arch;
use sotrim_lift::bitcode::Step;
use sotrim_passes::Pass;

use crate::pipeline::STAGES;

/// Empty for an option that has none.
#[derive(Clone, Copy)]
pub struct OptionValue<'a>(pub &'a OsStr);

impl<'a> OptionValue<'a> {
    pub fn path(self) -> PathBuf {
        self.0.into()
    }

    pub fn name(self) -> Name {
        self.0.as_bytes().into()
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.0
            .to_str()
            .ok_or_else(|| "the value is not UTF-8".into())
    }

    pub fn string(self) -> Result<String, String> {
        self.text().map(Into::into)
    }

    /// In decimal, or in hexadecimal after `0x`.
    pub fn number<T: TryFrom<usize>>(self) -> Result<T, String> {
        let text = self.text()?;
        let number = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16));
        number
            .map_err(|_| "expected a whole number")?
            .try_into()
            .map_err(|_| "the number is out of range".into())
    }

    pub fn glob(self) -> Result<glob::Pattern, String> {
        glob::Pattern::new(self.text()?).map_err(|fault| fault.msg.into())
    }

    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T, String> {
        choices
            .iter()
            .find(|(name, _)| self.0 == *name)
            .map(|(_, chosen)| chosen.clone())
            .ok_or_else(|| {
                format!(
                    "expected one of {}",
                    choices
                        .iter()
                        .map(|(name, _)| *name)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            })
    }

    /// The parts between commas.
    pub fn list(self) -> impl Iterator<Item = OptionValue<'a>> {
        self.0
            .as_bytes()
            .split(|&byte| byte == b',')
            .map(|part| OptionValue(OsStr::from_bytes(part)))
    }

    pub fn passes(self) -> Result<Vec<Pass>, String> {
        let each = Pass::ALL
            .iter()
            .map(|pass| (pass.name(), std::slice::from_ref(pass)));
        let choices: Vec<_> = each.chain([("all", Pass::ALL)]).collect();
        Ok(self
            .list()
            .map(|name| name.choice(&choices))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    pub fn steps(self) -> Result<Vec<Step>, String> {
        let each = Step::ALL.map(|step| (step.name(), vec![step]));
        let choices: Vec<_> = each
            .iter()
            .map(|(name, steps)| (*name, &steps[..]))
            .chain([("all", &Step::ALL[..])])
            .collect();
        let lists = self.list().map(|name| name.choice(&choices));
        Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The name of a pass, or of a stage before the passes.
    pub fn stage(self) -> Result<&'static str, String> {
        let names = STAGES
            .into_iter()
            .chain(Pass::ALL.iter().map(|pass| pass.name()));
        self.choice(&names.map(|name| (name, name)).collect::<Vec<_>>())
    }

    /// The machine that a name after `-m` stands for.
    pub fn arch(self) -> Result<Arch, String> {
        self.0
            .to_str()
            .and_then(Arch::from_emulation)
            .ok_or_else(|| "sotrim does not support this machine".into())
    }

    pub fn build_id(self) -> Result<BuildId, String> {
        // A hash stands in for `uuid`, since the same link must give the same bytes.
        Ok(match self.text()? {
            "" | "sha1" | "tree" => BuildId::Hash(20),
            "md5" | "uuid" => BuildId::Hash(16),
            "fast" => BuildId::Hash(8),
            "none" => BuildId::None,
            other => BuildId::Fixed(hexadecimal_bytes(other).ok_or_else(|| {
                format!("expected sha1, md5, uuid, fast, none, or 0x and up to {LONGEST_BUILD_ID} hexadecimal bytes")
            })?),
        })
    }
}

const LONGEST_BUILD_ID: usize = 256;

fn hexadecimal_bytes(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x")?.as_bytes();
    if !(1..=2 * LONGEST_BUILD_ID).contains(&digits.len()) {
        return None;
    }
    let value = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    digits
        .chunks(2)
        .map(|pair| Some(value(pair[0])? << 4 | value(*pair.get(1)?)?))
        .collect()
}
