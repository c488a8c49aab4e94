//! Tells APKs and app bundles from each other, and from the other zip archives that hold libraries.

use crate::abi::is_abi;

pub const MANIFEST: &str = "AndroidManifest.xml";

const AAR: &str = "an Android library (AAR); run `sotrim shrink` on it";
const SET: &str = "a set of APKs; unpack it, and fit each";
const APEX: &str = "an APEX; run `sotrim image` on its payload";
const JAR: &str = "a JAR; run `sotrim shrink` on it";

pub enum ArchiveKind {
    Apk,
    Bundle,
    /// What it is, and what to do with it.
    Other(&'static str),
}

pub fn kind(names: &[String], has_binary_manifest: bool) -> ArchiveKind {
    use ArchiveKind::{Apk, Bundle, Other};
    if names.iter().any(|name| name == "apex_payload.img") {
        return Other(APEX);
    }
    // An app may carry any file, with the resources of its Java libraries.
    if has_binary_manifest {
        return Apk;
    }
    let has_manifest = names.iter().any(|name| name == MANIFEST);
    let mark = |name: &String| match name.split('/').collect::<Vec<_>>()[..] {
        ["classes.jar" | "R.txt"] => Some(Other(AAR)),
        ["jni", abi, _] if is_abi(abi) => Some(Other(AAR)),
        [_, "manifest", MANIFEST] => Some(Bundle),
        [module, "lib", abi, _] if module != "assets" && is_abi(abi) => Some(Bundle),
        _ if !has_manifest && name.ends_with(".apk") => Some(Other(SET)),
        _ if !has_manifest && name.ends_with(".class") => Some(Other(JAR)),
        _ => None,
    };
    if names.iter().any(|name| name == "BundleConfig.pb") {
        return Bundle;
    }
    names.iter().find_map(mark).unwrap_or(Apk)
}
