//! Mends the lists in which packages and package managers keep the checksums of files.
//!
//! A checksum changes only if it was right for the old contents. So a file that had been tampered
//! with still fails its check.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use md5::Md5;
use sha1::{Digest, Sha1};
use sha2::{Sha256, Sha384, Sha512};

/// What a file held, and what it holds now.
pub struct Change<'a> {
    pub old: Cow<'a, [u8]>,
    pub new: &'a [u8],
}

/// Finds a file by the path that a list gives it. `None` if it has not changed.
pub type Changes<'a> = &'a dyn Fn(&[u8]) -> Option<Change<'a>>;

impl Change<'_> {
    /// The digest of the new contents, by the algorithm that gives `listed` for the old.
    fn digest(&self, listed: &[u8]) -> Option<Vec<u8>> {
        fn digest<D: Digest>(bytes: &[u8]) -> Vec<u8> {
            D::digest(bytes).to_vec()
        }
        type Algorithm = fn(&[u8]) -> Vec<u8>;
        let algorithms: &[Algorithm] = match listed.len() {
            16 => &[digest::<Md5>],
            // apk also cuts SHA-256 to this length.
            20 => &[digest::<Sha1>, digest::<Sha256>],
            32 => &[digest::<Sha256>],
            48 => &[digest::<Sha384>],
            64 => &[digest::<Sha512>],
            _ => &[],
        };
        let mut algorithms = algorithms.iter();
        let algorithm = algorithms.find(|algorithm| algorithm(&self.old).starts_with(listed))?;
        Some(algorithm(self.new)[..listed.len()].into())
    }

    fn in_base64(&self, listed: &[u8], alphabet: &impl Engine) -> Option<Vec<u8>> {
        let digest = self.digest(&alphabet.decode(listed).ok()?)?;
        Some(alphabet.encode(digest).into())
    }
}

/// Splits a line from its ending.
fn without_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let ending = line.iter().rev().take_while(|byte| b"\r\n".contains(byte));
    line.split_at(line.len() - ending.count())
}

/// `mend` gives `None` for a line that stays.
pub(crate) fn mend_lines<'a>(
    text: &'a [u8],
    mut mend: impl FnMut(&'a [u8]) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let mut mended = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let (line, ending) = without_ending(line);
        mended.extend(mend(line).as_deref().unwrap_or(line));
        mended.extend(ending);
    }
    mended
}

/// dpkg's `md5sums`: `DIGEST  PATH`.
pub fn md5sums(text: &[u8], changes: Changes) -> Vec<u8> {
    mend_lines(text, |line| {
        let (listed, rest) = line.split_at_checked(32)?;
        let path = rest.trim_ascii_start();
        let change = changes(path.strip_prefix(b"./").unwrap_or(path))?;
        let digest = change.digest(&hex::decode(listed).ok()?)?;
        Some([hex::encode(digest).as_bytes(), rest].concat())
    })
}

/// The `Conffiles` of dpkg's `status`: ` PATH DIGEST`, perhaps with a flag after that.
pub fn conffiles(text: &[u8], changes: Changes) -> Vec<u8> {
    mend_lines(text, |line| {
        let line = str::from_utf8(line).ok()?;
        let listed = line.rsplit(' ').take(2).find(|word| word.len() == 32)?;
        let (path, flag) = line
            .strip_prefix(" /")?
            .rsplit_once(&format!(" {listed}"))?;
        let digest = changes(path.as_bytes())?.digest(&hex::decode(listed).ok()?)?;
        Some(format!(" /{path} {}{flag}", hex::encode(digest)).into())
    })
}

/// apk's `installed`: `F:FOLDER`, then `R:NAME` and `Z:Q1DIGEST` for each file in it.
pub fn apk_database(text: &[u8], changes: Changes) -> Vec<u8> {
    let (mut folder, mut name): (&[u8], &[u8]) = (b"", b"");
    mend_lines(text, |line| {
        match line {
            [b'F', b':', rest @ ..] => folder = rest,
            [b'R', b':', rest @ ..] => name = rest,
            [b'Z', b':', b'Q', _, listed @ ..] => {
                let change = changes(&[folder, b"/", name].concat())?;
                return Some([&line[..4], &change.in_base64(listed, &STANDARD)?].concat());
            }
            _ => {}
        }
        None
    })
}

/// A wheel's `RECORD`: `PATH,ALGORITHM=DIGEST,SIZE`. Only the path is ever quoted.
pub fn record(text: &[u8], changes: Changes) -> Vec<u8> {
    mend_lines(text, |line| {
        let mut fields = str::from_utf8(line).ok()?.rsplitn(3, ',');
        let (_, hash, field) = (fields.next()?, fields.next()?, fields.next()?);
        let quoted = field.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let path = quoted.map_or(field.into(), |path| path.replace("\"\"", "\""));
        let (change, (algorithm, listed)) = (changes(path.as_bytes())?, hash.split_once('=')?);
        let listed = listed.trim_end_matches('=').as_bytes();
        let digest = String::from_utf8(change.in_base64(listed, &URL_SAFE_NO_PAD)?).ok()?;
        Some(format!("{field},{algorithm}={digest},{}", change.new.len()).into())
    })
}

/// A JAR's manifest: `Name: PATH`, then `ALGORITHM-Digest: DIGEST`. A line that starts with a space
/// continues the one before.
pub fn jar_manifest(text: &[u8], changes: Changes) -> Vec<u8> {
    let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
    let (mut mended, mut change) = (Vec::with_capacity(text.len()), None);
    for parts in lines.chunk_by(|_, next| next.starts_with(b" ")) {
        let continued = parts[1..].iter().map(|part| &part[1..]);
        let unfolded = [parts[0]].into_iter().chain(continued);
        let line: Vec<u8> = unfolded
            .flat_map(|it| without_ending(it).0)
            .copied()
            .collect();
        if let Some(path) = line.strip_prefix(b"Name: ") {
            change = changes(path);
        }
        let Some(new) = change.as_ref().and_then(|it| jar_digest(&line, it)) else {
            mended.extend(parts.concat());
            continue;
        };
        // The new line is as long as the old, so it folds at the same places.
        let mut new = new.into_iter();
        for (place, part) in parts.iter().enumerate() {
            let ((old, ending), indent) = (without_ending(part), place.min(1));
            mended.extend(&old[..indent]);
            mended.extend(new.by_ref().take(old.len() - indent));
            mended.extend(ending);
        }
    }
    mended
}

fn jar_digest(line: &[u8], change: &Change) -> Option<Vec<u8>> {
    let (_, listed) = str::from_utf8(line).ok()?.split_once("-Digest: ")?;
    let digest = change.in_base64(listed.as_bytes(), &STANDARD)?;
    Some([&line[..line.len() - listed.len()], &digest].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies `mend` where each path that ends in `x.so` went from `old` to `newer`.
    fn mended(mend: fn(&[u8], Changes) -> Vec<u8>, text: &str) -> String {
        let changes = |path: &[u8]| {
            path.ends_with(b"x.so").then_some(Change {
                old: b"old".into(),
                new: b"newer",
            })
        };
        String::from_utf8(mend(text.as_bytes(), &changes)).unwrap()
    }

    #[test]
    fn a_checksum_that_was_wrong_stays_wrong() {
        let [old, new, other] = ["old", "newer", "other"].map(|it| hex::encode(Md5::digest(it)));
        let list = |first: &str| format!("{first}  a b/x.so\r\n{old}  y.so\n{other}  c/x.so");
        assert_eq!(mended(md5sums, &list(&old)), list(&new));
        let status = |first: &str| format!("Conffiles:\n /x.so {first} obsolete\n /y.so {old}\n");
        assert_eq!(mended(conffiles, &status(&old)), status(&new));
    }

    #[test]
    fn a_record_may_quote_its_path() {
        let line = |text: &str| {
            let digest = URL_SAFE_NO_PAD.encode(Sha256::digest(text));
            format!(
                "\"a,\"\"x.so\",sha256={digest},{}\r\nRECORD,,\r\n",
                text.len()
            )
        };
        assert_eq!(mended(record, &line("old")), line("newer"));
    }

    #[test]
    fn a_manifest_folds_its_lines() {
        let manifest = |text: &str| {
            let [own, other] = [text, "old"].map(|it| STANDARD.encode(Sha512::digest(it)));
            let (start, rest) = own.split_at(50);
            format!(
                "Manifest-Version: 1.0\r\n\r\nName: a/x\r\n .so\r\nSHA-512-Digest: {start}\r\n {rest}\r\n\r\n\
                 Name: y.so\r\nSHA-512-Digest: {other}\r\n\r\n"
            )
        };
        assert_eq!(mended(jar_manifest, &manifest("old")), manifest("newer"));
    }

    #[test]
    fn apks_database_lists_files_by_folder() {
        let database = |text: &str| {
            let [own, other] = [text, "old"].map(|it| STANDARD.encode(Sha1::digest(it)));
            format!("C:Q1{other}\nF:lib\nR:x.so\na:0:0:755\nZ:Q1{own}\nR:y.so\nZ:Q1{other}\n\n")
        };
        assert_eq!(mended(apk_database, &database("old")), database("newer"));
    }
}
