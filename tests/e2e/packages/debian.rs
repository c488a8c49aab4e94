//! `.deb`s, and roots where dpkg or apk has installed something.

use super::{assert_shrunk, with_library};
use crate::support::{SOTRIM, Sandbox};

const CONTROL: &str = "Package: work\nVersion: 1\nArchitecture: all\nMaintainer: none\n\
    Installed-Size: 1000\nDescription: a test\n";
const DPKG: &str = "PATH=$PATH:/usr/sbin:/sbin dpkg --force-not-root --log=/dev/null";

/// `libwork.so` has two names in it.
pub fn build_deb(sandbox: &Sandbox, compression: &str) {
    sandbox.write("files/DEBIAN/control", CONTROL);
    sandbox.script(&format!(
        "mkdir -p files/usr/{{bin,lib}}; cp caller files/usr/bin; cp libwork.so files/usr/lib
        ln -f files/usr/lib/libwork.so files/usr/lib/libz.so.1; chmod 755 files/DEBIAN
        (cd files; md5sum usr/*/* >DEBIAN/md5sums)
        dpkg-deb -Z{compression} --root-owner-group -b files work.deb"
    ));
}

fn install(sandbox: &Sandbox, package: &str) {
    sandbox.script(&format!(
        "rm -rf root; mkdir -p root/var/lib/dpkg/{{info,updates}}; {DPKG} --root=root -i {package}"
    ));
}

fn complaints(sandbox: &Sandbox, root: &str) -> String {
    sandbox.script(&format!("{DPKG} --root={root} --verify"))
}

#[test]
fn dpkg_installs_and_verifies_a_shrunk_package() {
    let sandbox = with_library();
    for compression in ["xz", "gzip", "zstd", "none"] {
        build_deb(&sandbox, compression);
        sandbox.script("echo signature >_gpgorigin; ar q work.deb _gpgorigin");
        let outcome = sandbox.sotrim("shrink work.deb -o small.deb");
        assert!(
            outcome.stderr.contains("small.deb must be signed again"),
            "{outcome:?}"
        );
        install(&sandbox, "small.deb");
        assert_eq!(complaints(&sandbox, "root"), "");
        assert_shrunk(&sandbox, "root/usr/lib");
        assert_eq!(
            sandbox.run("root/usr/bin/caller", "root/usr/lib").success(),
            "42"
        );
        let size = sandbox.tool("dpkg-deb -f small.deb Installed-Size");
        assert!(size.trim().parse::<u32>().unwrap() < 1000, "{size}");
    }
}

#[test]
fn a_damaged_package_is_refused() {
    let sandbox = with_library();
    build_deb(&sandbox, "xz");
    let mut deb = sandbox.read("work.deb");
    sandbox.write("short.deb", &deb[..deb.len() - 100]);
    let middle = deb.len() - 500;
    deb[middle] ^= 1;
    sandbox.write("spoilt.deb", deb);
    for name in ["short.deb", "spoilt.deb"] {
        let message = format!("{name}: the archive is damaged");
        sandbox.assert_refuses(SOTRIM, &format!("shrink {name} -o out.deb"), 1, &message);
    }
}

#[test]
fn an_image_verifies_as_its_root_did() {
    let sandbox = with_library();
    build_deb(&sandbox, "gzip");
    install(&sandbox, "work.deb");
    sandbox.script("$SOTRIM image root -o out");
    assert_shrunk(&sandbox, "out/usr/lib");
    assert_eq!(complaints(&sandbox, "out"), "");

    // What was tampered with must not pass for right afterwards.
    sandbox.script("sed -i s/GCC:/gcc:/ root/usr/bin/caller; $SOTRIM image root -o tampered");
    assert!(complaints(&sandbox, "tampered").ends_with("/usr/bin/caller\n"));
}

#[test]
fn an_image_mends_apks_checksums() {
    let sandbox = with_library();
    sandbox.script(
        r#"list() { printf 'P:work\nF:lib\nR:libwork.so\nZ:Q1%s\n\n' \
            $(sha1sum <$1/lib/libwork.so | head -c40 | tr a-f A-F | basenc -d --base16 | base64); }
        mkdir -p root/lib/apk/db; cp libwork.so root/lib; list root >root/lib/apk/db/installed
        $SOTRIM image root -o out; list out | cmp - out/lib/apk/db/installed"#,
    );
    assert_shrunk(&sandbox, "out/lib");
}
