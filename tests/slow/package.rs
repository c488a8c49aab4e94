//! The Debian package, installed with dpkg into a root of its own.

use std::path::Path;

use crate::support::{SOTRIM, Sandbox, Target, execute};

const DPKG: &str = "dpkg --root=root --log=dpkg.log --force-not-root --force-depends --force-bad-path \
    --path-include=/usr/share/*";

#[test]
fn the_package_installs_links_a_library_and_goes_again() {
    let sandbox = Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    );
    let mut package =
        sandbox.command(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/package"));
    package
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none")
        .arg("--programs")
        .arg(Path::new(SOTRIM).parent().unwrap());
    let deb = execute(package.args(["--output", "."])).success();
    std::fs::rename(sandbox.path(deb.trim()), sandbox.path("sotrim.deb")).unwrap();

    // The root has no other packages, so this machine's apt says whether the dependencies can be
    // met.
    assert!(
        sandbox
            .tool("dpkg-deb --field sotrim.deb Depends")
            .contains("libllvm22")
    );
    sandbox.tool("apt-get install --simulate --no-install-recommends ./sotrim.deb");
    sandbox.write("root/var/lib/dpkg/status", "");
    sandbox.tool(&format!("{DPKG} --install sotrim.deb"));
    assert_eq!(sandbox.tool(&format!("{DPKG} --verify sotrim")), "");

    sandbox.write("lib.c", "int run(void) { return 42; }");
    for compiler in ["gcc", "clang-22 -flto -fuse-ld=lld"] {
        sandbox.tool(&format!(
            "{compiler} -Broot/usr/lib/sotrim -shared -fPIC -Oz lib.c -o lib.so -Wl,--report=%.json"
        ));
        sandbox.link_caller("", "lib.so");
        assert_eq!(sandbox.run("caller", ".").success(), "42");
        assert_eq!(
            sandbox
                .tool("root/usr/bin/sotrim why run lib.so.json")
                .lines()
                .last(),
            Some("  exported")
        );
    }

    let help = sandbox.sotrim("--help").success();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let pages = names
        .map(|name| format!("sotrim-{name}"))
        .chain(["sotrim".into(), "sotrim-ld".into()]);
    let man = |page: &str| {
        execute(
            sandbox
                .command("man")
                .args(["--warnings", "-M", "root/usr/share/man", page])
                .env("MANWIDTH", "200"),
        )
    };
    for page in pages {
        let outcome = man(&page);
        assert_eq!(outcome.stderr, "", "{page}");
        assert!(outcome.success().contains("SYNOPSIS"), "{page}");
    }
    assert!(
        man("sotrim-diff").success().contains("--max-growth")
            && man("sotrim-ld").success().contains("--whole-archive")
    );

    for (words, expected) in [
        ("sotrim rep", "report"),
        ("sotrim diff --max", "--max-growth"),
        ("sotrim-ld --son", "--soname"),
    ] {
        let script = r#"source "root/usr/share/bash-completion/completions/$1"
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            "$(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/')" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}""#;
        assert_eq!(
            execute(
                sandbox
                    .command("bash")
                    .args(["-c", script, "bash"])
                    .args(words.split(' '))
            )
            .success()
            .trim(),
            expected
        );
    }
    for file in [
        "zsh/vendor-completions/_sotrim",
        "fish/vendor_completions.d/sotrim.fish",
    ] {
        assert!(
            String::from_utf8(sandbox.read(&format!("root/usr/share/{file}")))
                .unwrap()
                .contains("max-growth")
        );
    }

    sandbox.tool(&format!("{DPKG} --purge sotrim"));
    assert!(!sandbox.path("root/usr").exists());
}
