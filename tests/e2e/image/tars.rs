//! Roots that come or go as tars.

use tar::{Builder, EntryType, Header};

use super::{native, two_layers};
use crate::support::{SOTRIM, Sandbox};

fn with_root() -> Sandbox {
    let sandbox = native();
    two_layers(&sandbox);
    sandbox.write(&format!("root/{}/notes", "long".repeat(40)), "text");
    sandbox.script(
        "cd root; ln lib/liblower.so lib/same.so; ln -s ./lib/../lib//libupper.so link; mkfifo pipe
        chmod 4751 bin/app; find . -exec touch -hd 2001-01-01 {} +",
    );
    sandbox
}

#[test]
fn every_way_through_a_tar_gives_the_same_image() {
    let sandbox = with_root();
    sandbox.open_image("");
    sandbox.assert_image_prints("bin/app", "42");
    for steps in [
        "$SOTRIM image root -o - | tar xp -C new",
        "$SOTRIM image root -o out.tar.zst; tar xpf out.tar.zst -C new",
        "tar c -C root . | $SOTRIM image - -o new",
        "tar cJ -C root . | $SOTRIM image /dev/stdin -o /dev/stdout | tar xp -C new",
        "tar czf in.tgz --format=pax -C root .; $SOTRIM image in.tgz -o out.tar.xz; tar xpf out.tar.xz -C new",
        "tar cf in.tar -C root .; $SOTRIM image in.tar -o - | mksquashfs - fs -tar -quiet -noappend
         unsquashfs -q -f -d new fs; chmod --reference=root new; touch -r root new",
    ] {
        sandbox.script(&format!(
            "rm -rf new; mkdir new; {steps}; rm new/pipe; diff -r -x pipe out new"
        ));
        let mut expected = sandbox.listing("out");
        expected.retain(|line| !line.starts_with("pipe "));
        assert_eq!(sandbox.listing("new")[1..], expected[1..], "{steps}");
    }
}

fn header(path: &str, kind: EntryType, size: u64, link: &str) -> Header {
    let mut header = Header::new_ustar();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_link_name_literal(link).unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o4755);
    header.set_uid(1234);
    header.set_cksum();
    header
}

#[test]
fn a_tar_keeps_what_only_root_could_unpack() {
    let sandbox = with_root();
    let (library, mut tar) = (
        sandbox.read("root/lib/libupper.so"),
        Builder::new(Vec::new()),
    );
    let size = library.len().to_string();
    let capability = ("SCHILY.xattr.security.capability", &b"\0\n\x02"[..]);
    tar.append_pax_extensions([("size", size.as_bytes()), capability])
        .unwrap();
    tar.append(&header("libupper.so", EntryType::Regular, 0, ""), &*library)
        .unwrap();
    tar.append(&header("null", EntryType::Char, 0, ""), &[][..])
        .unwrap();
    sandbox.write("in.tar", tar.into_inner().unwrap());
    let listing = sandbox.script(
        "$SOTRIM image in.tar -o out.tar -q; tar tvvf out.tar --xattrs --xattrs-include='*' --numeric-owner",
    );
    for part in [
        "-rwsr-xr-x* 1234/",
        "x: 3 security.capability",
        "crwsr-xr-x",
    ] {
        assert!(listing.contains(part), "{listing}");
    }
    sandbox.script(
        "mkdir -p out; tar xOf out.tar libupper.so >out/libupper.so; cp root/lib/liblower.so out",
    );
    assert!(sandbox.read("out/libupper.so").len() < library.len());
    assert_eq!(sandbox.run("root/bin/app", "out").success(), "42");
}

#[test]
fn bad_tars_are_refused() {
    use EntryType::{Link, Regular, Symlink};
    let sandbox = with_root();
    let refuses = |message: &str| {
        for output in ["out", "out.tar"] {
            sandbox.assert_refuses(SOTRIM, &format!("image in.tar -o {output}"), 1, message);
        }
    };
    let cases: [(&[Header], &str); 6] = [
        (&[header("a/../../x", Regular, 0, "")], "would lie outside"),
        (&[header("/etc/x", Regular, 0, "")], "would lie outside"),
        (&[header("x", Link, 0, "../x")], "would lie outside"),
        (
            &[header("x", Link, 0, "y")],
            "a hard link to no earlier file",
        ),
        (
            &[header("a", Symlink, 0, ".."), header("a/x", Regular, 0, "")],
            "may lie outside",
        ),
        (
            &[header("x", Regular, 1 << 40, "")],
            "past the limit of 64 GiB",
        ),
    ];
    for (headers, message) in cases {
        let blocks = headers.iter().flat_map(|header| *header.as_bytes());
        sandbox.write("in.tar", Vec::from_iter(blocks.chain([0; 1024])));
        refuses(message);
    }
    let mut deep = Builder::new(Vec::new());
    for top in 0..100 {
        let path = format!("{top}/{}x", "a/".repeat(2000));
        deep.append_data(&mut header("", Regular, 0, ""), path, &[][..])
            .unwrap();
    }
    sandbox.write("in.tar", deep.into_inner().unwrap());
    refuses("past the limit of 128 MiB");
    for steps in [
        "head -c 5000 whole.tar",
        "head -c 512 whole.tar",
        "gzip <whole.tar >packed; head -c -4 packed",
        "cat whole.tar whole.tar",
        "seq 1000",
    ] {
        sandbox.script(&format!("tar cf whole.tar -C root .; {steps} >in.tar"));
        refuses("in.tar: not a folder or a tar, or a damaged tar");
    }
}

#[test]
fn the_summary_fits_on_a_screen_and_calls_no_plug_in_unneeded() {
    let sandbox = with_root();
    sandbox.script("for n in $(seq 40); do cp root/lib/libupper.so root/lib/pam_$n.so; done");
    let summary = sandbox
        .sotrim("image root -o out --exclude=pam_*")
        .success();
    assert!(
        summary.lines().count() <= 24 && !summary.contains("need"),
        "{summary}"
    );
    for part in [
        "the whole image, compressed\n",
        " 40  it is excluded by name\n",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert_eq!(summary.matches("lib/pam_").count(), 10, "{summary}");
}
