//! Tells an APK from the other zip archives that hold Android's libraries, and keep them in other
//! places.

use crate::abi::is_abi;

pub const MANIFEST: &str = "AndroidManifest.xml";
/// How an APK's manifest starts. An AAR's is text.
pub const BINARY_XML: [u8; 4] = [3, 0, 8, 0];

const AAR: &str = "an Android library (AAR); run `sotrim shrink` on the libraries in its jni folder, or fit the app's APK";
const BUNDLE: &str = "an app bundle (AAB); make APKs from it with bundletool, and fit those";
const SET: &str = "a set of APKs; unpack it, and fit each";
const APEX: &str = "an APEX; run `sotrim image` on its payload";
const JAR: &str = "a JAR; unpack it, and run `sotrim shrink` on its libraries";

/// What an archive with these entries is, if no APK, and what to do with it.
pub fn other_kind(names: &[String], has_binary_manifest: bool) -> Option<&'static str> {
    if names.iter().any(|name| name == "apex_payload.img") {
        return Some(APEX);
    }
    // An app may carry any file, with the resources of its Java libraries.
    if has_binary_manifest {
        return None;
    }
    let has_manifest = names.iter().any(|name| name == MANIFEST);
    let mark = |name: &String| match name.split('/').collect::<Vec<_>>()[..] {
        ["classes.jar" | "R.txt"] => Some(AAR),
        ["jni", abi, _] if is_abi(abi) => Some(AAR),
        ["BundleConfig.pb"] | [_, "manifest", MANIFEST] => Some(BUNDLE),
        [module, "lib", abi, _] if module != "assets" && is_abi(abi) => Some(BUNDLE),
        _ if !has_manifest && name.ends_with(".apk") => Some(SET),
        _ if !has_manifest && name.ends_with(".class") => Some(JAR),
        _ => None,
    };
    names.iter().find_map(mark)
}
