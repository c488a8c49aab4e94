//! What holds for every kind of zip, and for several inputs at once.

use serde_json::Value;

use super::{assert_shrunk, with_library};
use crate::support::SOTRIM;

#[test]
fn only_libraries_that_nothing_vouches_for_change() {
    let sandbox = with_library();
    let mut for_bsd = sandbox.read("libwork.so");
    for_bsd[7] = object::elf::ELFOSABI_FREEBSD.0;
    sandbox.write("in/freebsd/libwork.so", for_bsd);
    let mut for_mips = sandbox.read("libwork.so");
    for_mips[18] = object::elf::EM_MIPS.0 as u8;
    sandbox.write("in/mips/libwork.so", for_mips);
    sandbox.write("in/META-INF/sums/libsummed.so.sha1", "00");
    sandbox.script(
        "mkdir -p in/jni/x; for name in libwork.so libsummed.so sample.elf; do cp libwork.so in/jni/x/$name; done
        cd in; touch -d '2001-01-01 00:00:01' jni/x/*; ln -s ../jni/x/sample.elf mips/link; zip -qry ../in.aar .",
    );
    let outcome = sandbox.sotrim("shrink in.aar -o out.aar --stats=stats.json");
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    let changed =
        sandbox.script("unzip -q out.aar -d out; diff -rq in out | cut -d' ' -f2 || true");
    assert_eq!(changed, "in/jni/x/libwork.so\n");
    assert_shrunk(&sandbox, "out/jni/x");
    sandbox.script("test $(stat -c%Y in/jni/x/libwork.so) = $(stat -c%Y out/jni/x/libwork.so)");
    let stats: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert_eq!(
        stats["files"][0]["output_bytes"],
        sandbox.read("out.aar").len()
    );
    assert_eq!(stats["files"][0]["entries"].as_array().unwrap().len(), 4);
}

#[test]
fn several_files_go_into_a_folder_or_in_place_and_all_or_none() {
    let sandbox = with_library();
    sandbox.script(
        "zip -q in.zip libwork.so; mkdir own other; cp libwork.so caller own; cp libwork.so other",
    );
    sandbox.write("text", "no library");
    for (args, code, message) in [
        ("libwork.so text -o out", 1, "text: not an ELF file"),
        ("own/libwork.so text --in-place", 1, "text: not an ELF file"),
        (
            "libwork.so own/libwork.so -o out",
            2,
            "would be written twice",
        ),
        (
            "libwork.so other/libwork.so -o other",
            2,
            "would be written twice",
        ),
        ("in.zip -o out.zip --keep-only=text", 2, "for one library"),
    ] {
        sandbox.assert_refuses(SOTRIM, &format!("shrink {args}"), code, message);
    }
    let printed = sandbox
        .sotrim("shrink libwork.so caller in.zip -o out")
        .success();
    assert!(printed.ends_with("  all\n"), "{printed}");
    sandbox.script("unzip -q out/in.zip -d unpacked; $SOTRIM shrink --in-place own/*");
    for folder in ["out", "own", "unpacked"] {
        assert_shrunk(&sandbox, folder);
    }
}

#[test]
fn bad_zips_are_refused() {
    let sandbox = with_library();
    sandbox.script(
        "zip -q whole.whl libwork.so; head -c 1000 whole.whl >short.whl
        mkdir sub; (cd sub; zip -q ../up.whl ../libwork.so); ln -s /etc link; zip -qy link.whl link",
    );
    let mut spoilt = sandbox.read("whole.whl");
    spoilt[500] ^= 1;
    sandbox.write("spoilt.whl", spoilt);
    for (name, cause) in [
        ("short.whl", "the archive is damaged"),
        ("spoilt.whl", "the entry \"libwork.so\" cannot be read"),
        ("up.whl", "the entry \"../libwork.so\" would lie outside"),
        ("link.whl", "the entry \"link\" would lie outside"),
    ] {
        for command in ["shrink -o out.whl", "report"] {
            let message = format!("{name}: {cause}");
            sandbox.assert_refuses(SOTRIM, &format!("{command} {name}"), 1, &message);
        }
    }
}
