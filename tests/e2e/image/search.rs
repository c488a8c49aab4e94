//! Which file each `DT_NEEDED` leads to. Only a library that a program reaches is pruned.

use std::os::unix::fs::symlink;

use super::{functions, native};
use crate::support::{Sandbox, Target};

/// The libraries that lost exports, with spaces between.
fn pruned(sandbox: &Sandbox) -> String {
    let report = sandbox.image("--keep-code");
    let libraries = report["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|library| library["status"] == "pruned");
    libraries
        .map(|library| library["path"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

fn place(sandbox: &Sandbox, library: &str, paths: &[&str]) {
    for path in paths {
        sandbox.write(
            &format!("root/{path}"),
            sandbox.read(&format!("root/{library}")),
        );
    }
}

#[test]
fn an_rpath_serves_the_libraries_below_and_a_runpath_does_not() {
    let sandbox = native();
    sandbox.root_library("opt/lib/libb.so", &functions("b_spare"), "");
    sandbox.root_library(
        "opt/lib/liba.so",
        &functions("a_spare"),
        "root/opt/lib/libb.so",
    );
    place(&sandbox, "opt/lib/liba.so", &["usr/lib/liba.so"]);
    place(&sandbox, "opt/lib/libb.so", &["usr/lib/libb.so"]);
    for (flags, expected) in [
        ("", "usr/lib/liba.so usr/lib/libb.so"),
        (
            "-Wl,-rpath,/absent:$ORIGIN/../lib,--disable-new-dtags",
            "opt/lib/liba.so opt/lib/libb.so",
        ),
        (
            "-Wl,-rpath,${ORIGIN}/../$LIB",
            "opt/lib/liba.so usr/lib/libb.so",
        ),
        (
            "-Wl,-rpath,/opt/lib,-dynamic-linker,/lib/ld-musl-any.so.1",
            "opt/lib/liba.so opt/lib/libb.so",
        ),
    ] {
        sandbox.root_program(
            "opt/bin/app",
            "",
            "0",
            &format!("root/opt/lib/liba.so {flags}"),
        );
        assert_eq!(pruned(&sandbox), expected, "{flags}");
    }
}

#[test]
fn each_loader_reads_its_own_configuration() {
    let sandbox = native();
    sandbox.root_library("usr/lib/libx.so", &functions("x_spare"), "");
    place(
        &sandbox,
        "usr/lib/libx.so",
        &[
            "store/libx.so.1.2",
            "musl/libx.so",
            "system/lib64/libx.so",
            "vendor/lib64/libx.so",
        ],
    );
    let foreign = Sandbox::new(&Target::ARM);
    foreign.root_library("libx.so", &functions("x_spare"), "");
    sandbox.write("root/foreign/libx.so", foreign.read("root/libx.so"));
    sandbox.write(
        "root/etc/ld.so.conf",
        "# Comment\r\ninclude ld.so.conf.d/*.conf\r\ninclude /etc/ld.so.conf\r\n",
    );
    sandbox.write("root/etc/ld.so.conf.d/a.conf", "/foreign\n/loop\n");
    sandbox.write(
        "root/etc/ld.so.conf.d/b.conf",
        "/linked # by an absolute link\n",
    );
    sandbox.write("root/etc/ld-musl-any.path", "/absent:/musl\n");
    for (target, link) in [
        ("/loop", "loop"),
        ("../../../store", "linked"),
        ("/store/libx.so.1.2", "store/libx.so"),
    ] {
        symlink(target, sandbox.path("root").join(link)).unwrap();
    }
    for (program, interpreter, expected) in [
        ("bin/app", "/lib/ld-linux.so.2", "store/libx.so.1.2"),
        ("bin/app", "/lib/ld-musl-any.so.1", "musl/libx.so"),
        ("bin/app", "/system/bin/linker64", "system/lib64/libx.so"),
        (
            "vendor/bin/hw/app",
            "/system/bin/linker64",
            "system/lib64/libx.so vendor/lib64/libx.so",
        ),
    ] {
        sandbox.root_program(
            program,
            "",
            "0",
            &format!("root/usr/lib/libx.so -Wl,-dynamic-linker,{interpreter}"),
        );
        assert_eq!(pruned(&sandbox), expected, "{interpreter}");
    }
}

#[test]
fn a_link_does_not_lead_out_of_the_root() {
    let sandbox = native();
    sandbox.root_library("../outside/libx.so", &functions("x_spare"), "");
    sandbox.root_program("bin/app", "", "0", "outside/libx.so");
    symlink(sandbox.path("outside"), sandbox.path("root/lib")).unwrap();
    symlink("../outside", sandbox.path("root/lib64")).unwrap();
    let before = sandbox.read("outside/libx.so");
    let report = sandbox.image("");
    assert_eq!(report["libraries"].as_array().unwrap().len(), 0);
    assert!(
        report["warnings"]
            .to_string()
            .contains("libx.so, which bin/app needs, was not found"),
        "{report}"
    );
    assert!(sandbox.read("outside/libx.so") == before);
    assert_eq!(
        std::fs::read_link(sandbox.path("out/lib")).unwrap(),
        sandbox.path("outside")
    );
}
