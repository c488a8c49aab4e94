//! Whether an APK's libraries are deflated, and app bundles.

use super::with_library;
use crate::support::Sandbox;

/// Its library has no libc, so it serves Android and this machine alike.
fn with_android_library() -> (Sandbox, &'static str) {
    let sandbox = with_library();
    sandbox.tool("gcc -O2 -shared -fPIC -nostdlib -Wl,-soname,libwork.so,-z,max-page-size=16384 work.c -o libwork.so");
    let is_x86 = sandbox.target.name == "x86_64";
    (sandbox, if is_x86 { "x86_64" } else { "arm64-v8a" })
}

#[test]
fn a_library_stays_deflated_if_it_is_extracted() {
    let (sandbox, abi) = with_android_library();
    sandbox.write(
        &format!("files/lib/{abi}/libwork.so"),
        sandbox.read("libwork.so"),
    );
    for (attribute, storing, method) in [
        ("", "", "Defl"),
        ("android:extractNativeLibs='true'", "", "Defl"),
        ("android:extractNativeLibs='true'", "-0 so", "Stored"),
        ("android:extractNativeLibs='false'", "", "Stored"),
    ] {
        let namespace = "xmlns:android='http://schemas.android.com/apk/res/android'";
        let manifest =
            format!("<manifest {namespace} package='a.b'><application {attribute}/></manifest>");
        sandbox.write("AndroidManifest.xml", manifest);
        let listing = sandbox.script(&format!(
            "aapt package -f {storing} -M AndroidManifest.xml -I /usr/share/android-framework-res/framework-res.apk -F app.apk files
            $SOTRIM apk app.apk --api 24 -o out.apk -q; unzip -qo out.apk -d out; unzip -v out.apk | grep libwork"
        ));
        assert!(listing.contains(method), "{attribute}: {listing}");
        super::assert_shrunk(&sandbox, &format!("out/lib/{abi}"));
    }
}

/// What bundletool writes into `native.pb` for one folder.
fn native_folder(abi: &str, alias: u8) -> Vec<u8> {
    let (path, length) = (format!("lib/{abi}"), abi.len() as u8 + 4);
    [
        &[10, length + 8, 10, length],
        path.as_bytes(),
        &[18, 4, 10, 2, 8, alias],
    ]
    .concat()
}

#[test]
fn a_bundle_keeps_its_abis_or_one_and_lists_them_truly() {
    let (sandbox, abi) = with_android_library();
    let own = native_folder(abi, if abi == "x86_64" { 5 } else { 3 });
    let both = [own.clone(), native_folder("mips", 6)].concat();
    for module in ["base", "feature"] {
        sandbox.write(
            &format!("in/{module}/lib/{abi}/libwork.so"),
            sandbox.read("libwork.so"),
        );
        sandbox.write(&format!("in/{module}/lib/mips/libwork.so"), "another ABI");
        sandbox.write(&format!("in/{module}/native.pb"), &both);
    }
    let symbols =
        format!("BUNDLE-METADATA/com.android.tools.build.debugsymbols/{abi}/libwork.so.dbg");
    sandbox.write(&format!("in/{symbols}"), sandbox.read("libwork.so"));
    sandbox.write("in/BundleConfig.pb", "");
    sandbox.write("in/META-INF/KEY.RSA", "signature");
    sandbox.script("cd in; zip -qrD ../app.aab .");
    for (command, list) in [
        ("shrink".into(), &both),
        ("apk --api 24".into(), &both),
        (format!("apk --api 24 --abi {abi}"), &own),
    ] {
        let outcome = sandbox.sotrim(&format!("{command} app.aab -o out.aab"));
        for notice in ["out.aab must be signed again", "debug symbols for the old"] {
            assert!(outcome.stderr.contains(notice), "{outcome:?}");
        }
        sandbox.script(&format!(
            "rm -rf out; unzip -q out.aab -d out; test ! -e out/META-INF; cmp libwork.so out/{symbols}"
        ));
        for module in ["base", "feature"] {
            super::assert_shrunk(&sandbox, &format!("out/{module}/lib/{abi}"));
            assert_eq!(&sandbox.read(&format!("out/{module}/native.pb")), list);
            assert_eq!(
                sandbox.path(format!("out/{module}/lib/mips")).exists(),
                *list == both
            );
        }
    }
}
