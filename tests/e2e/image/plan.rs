//! The plan, run by Ninja.

use std::fs;

use super::{functions, native, two_layers};
use crate::support::{SOTRIM, execute};

#[test]
fn ninja_makes_the_same_image() {
    let sandbox = native();
    two_layers(&sandbox);
    sandbox.root_library("lib/plugin.so", &functions("plugin_main"), "");
    for name in ["a $b: 'c';d.so", "no|step.so"] {
        fs::copy(
            sandbox.path("root/lib/plugin.so"),
            sandbox.path("root/lib").join(name),
        )
        .unwrap();
    }
    sandbox.write("keep", "lower_spare\n");
    let options = ["--loader=glibc-2.36", "--keep-from=keep"];
    sandbox.image(&options.join(" "));

    let plan = [
        "image",
        "root",
        "-o",
        "the $farm's",
        "--ninja=plan/build.ninja",
        "--drop-exports",
    ];
    execute(sandbox.command(SOTRIM).args(plan).args(options)).success();
    assert!(!sandbox.path("the $farm's").exists());
    // The launcher stands for a farm. It marks what it makes, which shows that the image has the
    // steps' results.
    sandbox.write(
        "mark",
        "\"$@\" && for last; do :; done && printf farm >>\"$last\"",
    );
    let ninja = |launcher| {
        execute(
            sandbox
                .command("ninja")
                .args(["-C", "plan"])
                .env("SOTRIM_LAUNCHER", launcher),
        )
        .success()
    };
    assert_eq!(ninja("sh mark").matches("] shrink ").count(), 5);
    for (name, mark) in [
        ("liblower.so", "farm"),
        ("libupper.so", "farm"),
        ("a $b: 'c';d.so", "farm"),
        ("no|step.so", ""),
    ] {
        let direct = [sandbox.read(&format!("out/lib/{name}")), mark.into()].concat();
        assert!(
            sandbox.read(&format!("the $farm's/lib/{name}")) == direct,
            "{name}"
        );
    }
    assert_eq!(sandbox.listing("the $farm's"), sandbox.listing("root"));
    assert!(ninja("").contains("no work to do"));

    // A program that the plan does not know still finds what it needs.
    sandbox.root_program(
        "bin/late",
        "int upper_spare(void);",
        "upper_spare()",
        "root/lib/libupper.so",
    );
    fs::remove_dir_all(sandbox.path("the $farm's")).unwrap();
    assert!(!ninja("").contains("] shrink "));
    assert_eq!(
        sandbox
            .run("the $farm's/bin/late", "the $farm's/lib")
            .success(),
        "1"
    );
}

#[test]
fn a_plan_keeps_every_export_by_default_and_can_drop_them_all() {
    let sandbox = native();
    sandbox.root_library("lib/libx.so", &functions("x_spare"), "");
    sandbox.root_program("bin/app", "", "0", "-Wl,--no-as-needed root/lib/libx.so");
    for (option, exports) in [("", "x_spare"), ("--drop-exports", "")] {
        sandbox.tool("rm -rf out plan");
        sandbox
            .sotrim(&format!(
                "image root -o out --ninja=plan/build.ninja {option}"
            ))
            .success();
        sandbox.tool("ninja -C plan");
        assert_eq!(sandbox.exports_in_image("lib/libx.so"), exports);
        sandbox.assert_image_prints("bin/app", "0");
    }
}
