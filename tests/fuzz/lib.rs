//! What the fuzz targets share. They run in a scratch folder that `scripts/fuzz` has filled.

/// Links with `data` as the file `input`. Only a panic, a hang or a runaway allocation is a fault.
pub fn link(data: &[u8], args: &str) {
    std::fs::write("input", data).unwrap();
    let _ = sotrim::Link::from_args(args.split(' ').chain(["--threads=1", "-o", "/dev/null"]))
        .unwrap()
        .run();
}

/// Whether a text could name a file outside the scratch folder.
pub fn has_path(text: &[u8]) -> bool {
    let is_comment = |at: usize| text.get(at + 1) == Some(&b'*') || text[..at].ends_with(b"*");
    (0..text.len()).any(|at| text[at] == b'/' && !is_comment(at))
}
