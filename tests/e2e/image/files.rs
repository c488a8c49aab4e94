//! The copy, the report, and what is refused.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::Value;

use super::{native, row, two_layers};

#[test]
fn everything_about_a_file_is_kept() {
    let sandbox = native();
    two_layers(&sandbox);
    sandbox.write("root/locked/odd \n name", "text");
    File::create(sandbox.path("root/sparse"))
        .unwrap()
        .set_len(1 << 36)
        .unwrap();
    symlink("/nowhere", sandbox.path("root/dangling")).unwrap();
    for path in ["root/lib/liblower.so", "root/locked"] {
        setxattr(
            sandbox.path(path),
            "user.label",
            b"a\0b",
            XattrFlags::empty(),
        )
        .unwrap();
    }
    for line in [
        "ln root/lib/liblower.so root/lib/liblower.so.1",
        "mkfifo root/pipe",
        "chmod 4711 root/bin/app",
        "chmod 440 root/lib/liblower.so",
        "chmod 1550 root/locked",
        "touch -h -d @1000000000.123456789 root root/dangling root/lib root/lib/liblower.so",
    ] {
        sandbox.tool(line);
    }
    let (before, library) = (
        sandbox.listing("root"),
        sandbox.read("root/lib/liblower.so"),
    );
    sandbox.image("");
    assert_eq!(
        [sandbox.listing("root"), sandbox.listing("out")],
        [before.clone(), before]
    );
    assert!(sandbox.read("root/lib/liblower.so") == library);
    assert!(sandbox.read("out/lib/liblower.so.1").len() < library.len());
    assert_eq!(sandbox.read("out/locked/odd \n name"), b"text");
    let sparse = fs::metadata(sandbox.path("out/sparse")).unwrap();
    assert_eq!((sparse.len(), sparse.blocks()), (1 << 36, 0));
    for path in ["out/lib/liblower.so", "out/locked"] {
        let mut value = [0; 3];
        getxattr(sandbox.path(path), "user.label", &mut value).unwrap();
        assert_eq!(&value, b"a\0b");
    }
    sandbox.tool("chmod -R u+w root out");
}

#[test]
fn a_damaged_library_is_copied_and_reported_and_its_imports_stay() {
    let sandbox = native();
    two_layers(&sandbox);
    let short = &sandbox.read("root/lib/libupper.so")[..2000];
    sandbox.write("root/lib/libshort.so", short);
    sandbox.write("root/lib/libscript.so", "INPUT(libupper.so)");
    let outcome = sandbox.sotrim("image root -o out --stats=stats.json --drop-exports");
    assert!(
        outcome
            .stderr
            .contains("lib/libshort.so is copied unchanged: damaged or cut short"),
        "{outcome:?}"
    );
    assert!(outcome.success().contains("lib/libshort.so: damaged"));
    assert!(sandbox.read("out/lib/libshort.so") == short);
    assert_eq!(
        sandbox.exports_in_image("lib/liblower.so"),
        "lower_dead lower_live"
    );

    let report: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert_eq!(row(&report, "lib/libshort.so")["status"], "failed");
    let first: Value = serde_json::from_str(include_str!("../../fixtures/image-v1.json")).unwrap();
    assert_eq!(report["format_version"], first["format_version"]);
    for (old, new) in [
        (&first, &report),
        (&first["libraries"][0], &report["libraries"][0]),
    ] {
        for (field, value) in old.as_object().unwrap() {
            assert_eq!(
                std::mem::discriminant(value),
                std::mem::discriminant(&new[field]),
                "{field}"
            );
        }
    }
}

#[test]
fn a_mistake_writes_nothing() {
    let sandbox = native();
    sandbox.write("root/file", "");
    sandbox.write("full/file", "");
    sandbox.write("keep", "a\n[b\n");
    symlink("root", sandbox.path("alias")).unwrap();
    symlink("root/new", sandbox.path("dangling")).unwrap();
    let before = sandbox.tool("find .");
    for (arguments, code, message) in [
        ("root -o root", 2, "must lie outside root"),
        ("root -o alias/out", 2, "must lie outside root"),
        ("root -o absent/../alias/out", 2, "must lie outside root"),
        (
            "root -o out --stats=alias/stats.json",
            2,
            "must lie outside root",
        ),
        (
            "root -o out --version-scripts=out/scripts",
            2,
            "must lie outside out",
        ),
        ("root -o dangling", 1, "dangling exists"),
        ("root -o full", 1, "full exists, and is not an empty folder"),
        ("root -o .", 1, "is not an empty folder"),
        ("root -o absent/out", 1, "cannot write absent/out"),
        (
            "root -o out --stats=absent/stats.json",
            1,
            "cannot write absent/stats.json",
        ),
        ("absent -o out", 1, "cannot read absent"),
        ("keep -o out", 1, "keep: not a folder or a tar"),
        ("root -o out --keep-from=keep", 1, "keep: line 2"),
    ] {
        let outcome = sandbox.sotrim(&format!("image {arguments}"));
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(message),
            "{outcome:?}"
        );
        assert_eq!(sandbox.tool("find ."), before, "{arguments}");
    }
}

#[test]
fn a_copy_that_fails_halfway_is_removed() {
    let sandbox = native();
    // The deepest path fits the kernel's limit under `root`, and not under a longer name.
    let room = 4095 - sandbox.path("root").as_os_str().len();
    sandbox.write(
        &format!("root{}", "/folder".repeat(room / 7 - 1) + "/file"),
        "",
    );
    let output = "o".repeat(100);
    let outcome = sandbox.sotrim(&format!("image root -o {output}"));
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("File name too long"),
        "{outcome:?}"
    );
    assert!(!sandbox.path(output).exists());
}
