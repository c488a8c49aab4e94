//! `sotrim apk`. The slow tests hand its output to Android's own tools.

use std::io::{Cursor, Read, Write};

use zip::CompressionMethod::{Deflated, Stored};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::workshop;
use crate::support::{Outcome, SOTRIM, Sandbox, words};

/// Names that end in `.arsc` are stored.
fn archive(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        let method = if name.ends_with(".arsc") {
            Stored
        } else {
            Deflated
        };
        writer
            .start_file(
                name,
                SimpleFileOptions::default().compression_method(method),
            )
            .unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn fit(sandbox: &Sandbox, apk: &[u8]) -> Outcome {
    sandbox.write("app.apk", apk);
    let outcome = sandbox.sotrim("apk app.apk --abi x86_64 --api 24 -o device.apk");
    assert!(sandbox.read("app.apk") == apk);
    outcome
}

#[test]
fn bitcode_is_compiled_libraries_are_shrunk_and_the_rest_keeps_its_bytes() {
    let sandbox = workshop();
    sandbox.write("native.c", "int native(void) { return 40; }");
    sandbox.tool(
        "gcc -O2 -shared -fPIC -nostdlib -Wl,-soname,libnative.so,-z,max-page-size=16384 native.c -o libnative.so",
    );
    sandbox.write(
        "app.c",
        "int native(void); int run(void) { return native() + 2; }",
    );
    sandbox
        .sotrim("cc -Oz -shared app.c -L. -lnative -o libapp.abc")
        .success();
    let (native, bitcode) = (sandbox.read("libnative.so"), sandbox.read("libapp.abc"));
    let others: [(&str, &[u8]); 4] = [
        ("AndroidManifest.xml", b"manifest"),
        ("resources.arsc", b"odd"),
        ("assets/tune.abc", b"X:1"),
        ("lib/x86_64/wrap.sh", b"#!"),
    ];
    let libraries: [(&str, &[u8]); 5] = [
        ("lib/portable/libapp.abc", &bitcode),
        ("lib/x86_64/libnative.so", &native),
        ("lib/x86_64/libpacked.so", b"no ELF file"),
        ("lib/x86/libnative.so", b"another ABI"),
        ("lib/armeabi/libold.so", b"another ABI"),
    ];
    let outcome = fit(&sandbox, &archive(&[&others[..], &libraries].concat()));
    for message in [
        "must be signed again",
        "libpacked.so: copied unchanged",
        "only other ABIs have libold.so",
    ] {
        assert!(
            outcome.code == Some(0) && outcome.stderr.contains(message),
            "{outcome:?}"
        );
    }

    let mut device = ZipArchive::new(Cursor::new(sandbox.read("device.apk"))).unwrap();
    assert_eq!(device.len(), others.len() + 3);
    let mut open = |name: &str, alignment: u64| {
        let (mut entry, mut bytes) = (device.by_name(name).unwrap(), Vec::new());
        assert!(
            alignment == 1
                || (entry.compression() == Stored && entry.data_start().unwrap() % alignment == 0),
            "{name}"
        );
        entry.read_to_end(&mut bytes).unwrap();
        bytes
    };
    for (name, bytes) in &others {
        let alignment = if name.ends_with(".arsc") { 4 } else { 1 };
        assert_eq!(open(name, alignment), *bytes);
    }
    assert_eq!(open("lib/x86_64/libpacked.so", 16384), b"no ELF file");
    for name in ["libapp.so", "libnative.so"] {
        sandbox.write(
            &format!("out/{name}"),
            open(&format!("lib/x86_64/{name}"), 16384),
        );
        sandbox
            .sotrim(&format!("check out/{name} --loader=android-24"))
            .success();
    }
    assert!(sandbox.read("out/libnative.so").len() < native.len());

    // Neither has a relocation that only bionic reads, so glibc's loader can run them.
    super::stub_bionic(&sandbox, "");
    for name in ["libc", "libm", "libdl"] {
        sandbox.write(&format!("out/{name}.so"), sandbox.read("ndk/libc.so"));
    }
    sandbox
        .sotrim("apk app.apk --abi x86_64 --api 21 -o old.apk")
        .success();
    ZipArchive::new(Cursor::new(sandbox.read("old.apk")))
        .unwrap()
        .extract(sandbox.path("old"))
        .unwrap();
    sandbox.tool("cp old/lib/x86_64/libapp.so old/lib/x86_64/libnative.so out");
    sandbox.link_caller("", "out/libapp.so");
    assert_eq!(sandbox.run("caller", "out").success(), "42");
}

/// States another size for the archive's one entry, in both its headers.
fn with_stated_size(mut apk: Vec<u8>, size: u32) -> Vec<u8> {
    let directory = apk
        .windows(4)
        .rposition(|bytes| bytes == b"PK\x01\x02")
        .unwrap();
    for at in [22, directory + 24] {
        apk[at..at + 4].copy_from_slice(&size.to_le_bytes());
    }
    apk
}

#[test]
fn bad_archives_are_refused() {
    let sandbox = workshop();
    let zeros = archive(&[("assets/zeros", &[0; 1 << 20])]);
    let mut twice = archive(&[("one", b""), ("two", b"")]);
    while let Some(at) = twice.windows(3).position(|bytes| bytes == b"two") {
        twice[at..at + 3].copy_from_slice(b"one");
    }
    for (apk, cause) in [
        (b"text".to_vec(), "not an APK"),
        (zeros[..zeros.len() / 2].to_vec(), "not an APK"),
        (
            archive(&[("lib/x86_64/../../../libx.so", b"")]),
            "outside the archive",
        ),
        (archive(&[("/etc/libx.so", b"")]), "outside the archive"),
        (
            archive(&[("assets\\..\\..\\x", b"")]),
            "outside the archive",
        ),
        (
            with_stated_size(zeros.clone(), 2 << 30),
            "past the limit of 1 GiB",
        ),
        (
            with_stated_size(zeros, 100),
            "\"assets/zeros\" cannot be read",
        ),
        (twice, "one name"),
        (archive(&[("lib/x86/libx.so", b"")]), "only for other ABIs"),
        (
            archive(&[("lib/portable/libx.abc", b"damaged")]),
            "lib/portable/libx.abc: not portable bitcode",
        ),
    ] {
        let outcome = fit(&sandbox, &apk);
        assert!(
            outcome.code == Some(1)
                && outcome.stderr.contains("app.apk: ")
                && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(!sandbox.path("device.apk").exists());
    }
}

#[test]
fn archives_of_other_kinds_are_refused() {
    let sandbox = workshop();
    for (names, kind) in [
        ("AndroidManifest.xml jni/x86_64/libx.so", "(AAR)"),
        ("AndroidManifest.xml classes.jar", "(AAR)"),
        ("toc.pb splits/base-master.apk", "a set of APKs"),
        ("AndroidManifest.xml apex_payload.img", "an APEX"),
        ("com/Main.class lib/x86_64/libx.so", "a JAR"),
        ("notes.txt", "it has no AndroidManifest.xml"),
    ] {
        let entries: Vec<_> = words(names)
            .into_iter()
            .map(|name| (name, &b"<text/>"[..]))
            .collect();
        sandbox.write("app.apk", archive(&entries));
        sandbox.assert_refuses(
            SOTRIM,
            "apk app.apk --abi x86_64 --api 24 -o device.apk",
            1,
            kind,
        );
    }
    // A real APK may carry such entries.
    fit(
        &sandbox,
        &archive(&[
            ("AndroidManifest.xml", b"\x03\0\x08\0"),
            ("jni/x86_64/libx.so", b""),
            ("R.txt", b""),
        ]),
    )
    .success();
}

#[test]
fn stored_entries_that_an_app_may_map_stay_on_their_pages() {
    let sandbox = workshop();
    let entries = [
        ("AndroidManifest.xml", 4, 4),
        ("assets/libp.so", 4096, 16384),
        ("assets/a", 4096, 4096),
        ("b", 16384, 16384),
    ];
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, alignment, _) in entries {
        let options = SimpleFileOptions::default()
            .compression_method(Stored)
            .with_android_alignment(alignment);
        writer.start_file(name, options).unwrap();
        writer.write_all(name.as_bytes()).unwrap();
    }
    fit(&sandbox, &writer.finish().unwrap().into_inner()).success();
    let mut device = ZipArchive::new(Cursor::new(sandbox.read("device.apk"))).unwrap();
    for (name, _, alignment) in entries {
        let mut entry = device.by_name(name).unwrap();
        assert_eq!(entry.data_start().unwrap() % alignment, 0, "{name}");
        assert_eq!(std::io::read_to_string(&mut entry).unwrap(), name);
    }
}

#[test]
fn each_library_has_a_debug_file_under_its_build_id() {
    let sandbox = workshop();
    sandbox.write("native.c", "int native(void) { return 40; }");
    sandbox.write("app.c", "int run(void) { return 2; }");
    sandbox.tool("gcc -O2 -g -shared -fPIC -nostdlib -Wl,--build-id,-z,max-page-size=16384 native.c -o libnative.so");
    sandbox
        .sotrim("cc -Oz -g -shared app.c -o libapp.abc")
        .success();
    let (native, bitcode) = (sandbox.read("libnative.so"), sandbox.read("libapp.abc"));
    let entries: [(&str, &[u8]); 3] = [
        ("AndroidManifest.xml", b"manifest"),
        ("lib/portable/libapp.abc", &bitcode),
        ("lib/x86_64/libnative.so", &native),
    ];
    sandbox.write("app.apk", archive(&entries));
    sandbox
        .sotrim("apk app.apk --abi x86_64 --api 24 -o device.apk --debug-file=store")
        .success();
    let mut device = ZipArchive::new(Cursor::new(sandbox.read("device.apk"))).unwrap();
    device.extract(sandbox.path("device")).unwrap();
    for (name, function) in [("app", "run"), ("native", "native")] {
        let library = format!("device/lib/x86_64/lib{name}.so");
        assert!(
            !sandbox
                .tool(&format!("readelf -SW {library}"))
                .contains(".debug_")
        );
        let symbols = sandbox.tool(&format!("nm -D {library}"));
        let address = symbols
            .lines()
            .find_map(|it| it.strip_suffix(&format!(" T {function}")))
            .unwrap();
        let place = sandbox.tool(&format!(
            "llvm-symbolizer-22 --debug-file-directory=store --obj {library} 0x{address}"
        ));
        assert!(place.contains(&format!("{name}.c:1")), "{place}");
    }
}

#[test]
fn a_bundles_bitcode_is_compiled_in_its_own_module() {
    let sandbox = workshop();
    sandbox.write("app.c", "int run(void) { return 2; }");
    sandbox
        .sotrim("cc -Oz -shared app.c -o libapp.abc")
        .success();
    let entries: [(&str, &[u8]); 3] = [
        ("BundleConfig.pb", b""),
        ("game/assets/libapp.abc", &sandbox.read("libapp.abc")),
        ("game/assets.pb", b"\x0a\x08\x0a\x06assets"),
    ];
    fit(&sandbox, &archive(&entries)).success();
    let names = sandbox.script("unzip -q device.apk -d out; unzip -Z1 device.apk");
    assert_eq!(
        words(&names),
        [
            "BundleConfig.pb",
            "game/lib/x86_64/libapp.so",
            "game/native.pb"
        ]
    );
    let listed = b"\x0a\x12\x0a\x0alib/x86_64\x12\x04\x0a\x02\x08\x05";
    assert_eq!(sandbox.read("out/game/native.pb"), listed);
    sandbox
        .sotrim("check out/game/lib/x86_64/libapp.so --loader=android-24")
        .success();
}
