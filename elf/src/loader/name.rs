//! How a loader is written on a command line.

use std::fmt;
use std::str::FromStr;

use crate::Loader;

/// Major, minor and patch numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32, pub u32);

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown loader `{0}`: name one as glibc-2.36, musl-1.2.4 or android-24, where 24 is the API level"
)]
pub struct UnknownLoader(String);

impl Release {
    pub(crate) fn parse(text: &str) -> Option<Release> {
        match text
            .split('.')
            .map(|number| number.parse().ok())
            .collect::<Option<Vec<u32>>>()?[..]
        {
            [major, minor] => Some(Release(major, minor, 0)),
            [major, minor, patch] => Some(Release(major, minor, patch)),
            _ => None,
        }
    }
}

impl FromStr for Loader {
    type Err = UnknownLoader;

    fn from_str(text: &str) -> Result<Loader, UnknownLoader> {
        let loader = text
            .split_once('-')
            .and_then(|(family, release)| match family {
                "glibc" => Release::parse(release)
                    .filter(|version| version.0 == 2)
                    .map(Loader::Glibc),
                "musl" => Release::parse(release)
                    .filter(|version| version.0 == 1)
                    .map(Loader::Musl),
                "android" => release
                    .parse()
                    .ok()
                    .filter(|&level| level > 0)
                    .map(Loader::Android),
                _ => None,
            });
        loader.ok_or_else(|| UnknownLoader(text.to_owned()))
    }
}

impl fmt::Display for Loader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Loader::Glibc(Release(major, minor, 0)) => write!(out, "glibc-{major}.{minor}"),
            Loader::Glibc(Release(major, minor, patch)) => {
                write!(out, "glibc-{major}.{minor}.{patch}")
            }
            Loader::Musl(Release(major, minor, patch)) => {
                write!(out, "musl-{major}.{minor}.{patch}")
            }
            Loader::Android(level) => write!(out, "android-{level}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back() {
        for name in ["glibc-2.36", "glibc-2.3.4", "musl-1.2.0", "android-24"] {
            assert_eq!(name.parse::<Loader>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_wrong_name_is_quoted_with_the_right_forms() {
        for name in [
            "",
            "glibc",
            "glibc-236",
            "glibc-3.0",
            "musl-1.2.4.1",
            "android-7.1",
            "android-0",
            "bionic-24",
        ] {
            let message = name.parse::<Loader>().unwrap_err().to_string();
            assert!(
                message.contains(&format!("`{name}`")) && message.contains("android-24"),
                "{message}"
            );
        }
    }
}
