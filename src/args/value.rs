//! The values of options.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sotrim_cfg::Name;
use sotrim_emit::BuildId;
use sotrim_isa::Arch;
use sotrim_passes::Pass;

use crate::pipeline::STAGES;

/// Empty for an option that has none.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a OsStr);

/// What a name after `-m` stands for.
pub struct Emulation {
    names: &'static [&'static str],
    arch: &'static str,
    /// The prefixes of the names of cross tools.
    pub triples: &'static [&'static str],
}

const EMULATIONS: &[Emulation] = &[
    Emulation { names: &["aarch64linux", "aarch64elf"], arch: "aarch64", triples: &["aarch64-linux-gnu"] },
    Emulation { names: &["elf_x86_64"], arch: "x86_64", triples: &["x86_64-linux-gnu"] },
    Emulation {
        names: &["armelf_linux_eabi", "armelf"],
        arch: "arm",
        triples: &["arm-linux-gnueabihf", "arm-linux-gnueabi"],
    },
    Emulation { names: &["elf_i386"], arch: "i386", triples: &["i686-linux-gnu"] },
];

impl<'a> Value<'a> {
    pub fn path(self) -> PathBuf {
        self.0.into()
    }

    pub fn name(self) -> Name {
        self.0.as_bytes().into()
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.0.to_str().ok_or_else(|| "the value is not UTF-8".into())
    }

    pub fn string(self) -> Result<String, String> {
        self.text().map(Into::into)
    }

    /// In decimal, or in hexadecimal after `0x`.
    pub fn number<T: TryFrom<usize>>(self) -> Result<T, String> {
        let text = self.text()?;
        let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16));
        number.map_err(|_| "expected a whole number")?.try_into().map_err(|_| "the number is out of range".into())
    }

    pub fn glob(self) -> Result<glob::Pattern, String> {
        glob::Pattern::new(self.text()?).map_err(|fault| fault.msg.into())
    }

    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T, String> {
        choices.iter().find(|(name, _)| self.0 == *name).map(|(_, chosen)| chosen.clone()).ok_or_else(|| {
            format!("expected one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
        })
    }

    /// The parts between commas.
    pub fn list(self) -> impl Iterator<Item = Value<'a>> {
        self.0.as_bytes().split(|&byte| byte == b',').map(|part| Value(OsStr::from_bytes(part)))
    }

    pub fn passes(self) -> Result<Vec<Pass>, String> {
        let each = Pass::ALL.iter().map(|pass| (pass.name(), std::slice::from_ref(pass)));
        let choices: Vec<_> = each.chain([("all", Pass::ALL)]).collect();
        Ok(self.list().map(|name| name.choice(&choices)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The name of a pass, or of a stage before the passes.
    pub fn stage(self) -> Result<&'static str, String> {
        let names = STAGES.into_iter().chain(Pass::ALL.iter().map(|pass| pass.name()));
        self.choice(&names.map(|name| (name, name)).collect::<Vec<_>>())
    }

    pub fn emulation(self) -> Option<&'static Emulation> {
        EMULATIONS.iter().find(|emulation| emulation.names.iter().any(|name| self.0 == *name))
    }

    pub fn arch(self) -> Result<Arch, String> {
        self.emulation()
            .and_then(|emulation| Arch::ALL.into_iter().find(|arch| arch.name() == emulation.arch))
            .ok_or_else(|| "sotrim does not support this machine".into())
    }

    pub fn build_id(self) -> Result<BuildId, String> {
        const MOST_BYTES: usize = 256;
        let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
        // A hash stands in for `uuid`, since the same link must give the same bytes.
        match self.text()? {
            "" | "sha1" | "tree" => Some(BuildId::Hash(20)),
            "md5" | "uuid" => Some(BuildId::Hash(16)),
            "fast" => Some(BuildId::Hash(8)),
            "none" => Some(BuildId::None),
            other => other.strip_prefix("0x").filter(|hex| (1..=2 * MOST_BYTES).contains(&hex.len())).and_then(|hex| {
                let bytes = hex.as_bytes().chunks(2).map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?));
                bytes.collect::<Option<_>>().map(BuildId::Fixed)
            }),
        }
        .ok_or_else(|| format!("expected sha1, md5, uuid, fast, none, or 0x and up to {MOST_BYTES} hexadecimal bytes"))
    }
}
