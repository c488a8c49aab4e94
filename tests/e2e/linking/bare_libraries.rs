//! Links against shared libraries that have only segments, or only sections.

use super::sandbox;
use crate::support::Compiler::Clang;

#[test]
fn a_library_without_section_headers_or_without_segments_serves_like_the_whole_one() {
    let sandbox = sandbox();
    sandbox.object(
        Clang,
        "user.c",
        "int get(void); int run(void) { return get(); }",
        "",
    );
    sandbox.object(Clang, "get.c", "int get(void) { return 1; }", "");
    sandbox.write("get.map", "V1 { get; };");
    let link_against = |library: &str| {
        sandbox
            .ld(&format!("user.o {library} --no-undefined -o out.so"))
            .success();
        sandbox.read("out.so")
    };

    sandbox
        .tool("ld.lld-22 -shared -soname libget.so --version-script=get.map get.o -o versioned.so");
    sandbox.tool("llvm-objcopy-22 --strip-sections versioned.so bare.so");
    assert!(link_against("bare.so") == link_against("versioned.so"));

    sandbox.tool("ld.lld-22 -shared -soname libget.so get.o -o plain.so");
    sandbox.tool("llvm-ifs-22 plain.so --output-elf=stub.so");
    assert!(link_against("stub.so") == link_against("plain.so"));
}
