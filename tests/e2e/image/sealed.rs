//! Names that `--drop-exports` must find though no file shows them plainly.

use super::{function, functions, native};
use crate::support::{Compiler, Sandbox, targets, words};

/// Each call asks for one of [`SPELT`].
const LOOKUPS: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    #include <string.h>
    int linked(void), ask(const char *name);
    int main(void) {
        char tiny[] = "dev_up", small[] = "dev_off", middle[] = "dev_set_power";
        char large[] = "dev_set_the_power_of_every_port_at_once", copied[64];
        int sum = linked() + ask(tiny) + ask(small) + ask(middle) + ask(large);
        printf("%d", sum + ask(strcpy(copied, "dev_get_the_speed_of")));
    }"#;
const SPELT: &str =
    "dev_get_the_speed_of dev_off dev_set_power dev_set_the_power_of_every_port_at_once dev_up";

fn compile_program(sandbox: &Sandbox, compiler: Compiler, source: &str, flags: &str) {
    let object = sandbox.object(compiler, "main.c", source, flags);
    // At that level, lld merges a string into the end of another.
    let args = format!("{object} root/lib/libx.so -s -Wl,-O2");
    sandbox.link_program("root/app", false, &words(&args));
}

#[test]
fn names_in_immediates_stay() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let ask = "void *dlsym(void *, const char *); int ask(const char *name) { return dlsym(0, name) != 0; }";
        let all = functions(&format!("{SPELT} linked dev_set_nothing"));
        sandbox.root_library("lib/libx.so", &(all + ask), "");
        for (compiler, level) in [
            (Compiler::Gcc, "-O2"),
            (Compiler::Gcc, "-O0"),
            (Compiler::Clang, "-O2"),
        ] {
            compile_program(&sandbox, compiler, LOOKUPS, level);
            sandbox.image("--effort=fast");
            assert_eq!(
                sandbox.exports_in_image("lib/libx.so"),
                format!("ask {SPELT} linked")
            );
            sandbox.assert_image_prints("app", "6");
        }
    }
}

#[test]
fn formats_and_fragments_count_where_names_are_looked_up() {
    let source = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        int linked(void);
        static void concatenate(char *to, char *one, char *other) { sprintf(to, "%s%s", one, other); }
        void (*volatile join)(char *, char *, char *) = concatenate;
        int main(void) {
            char name[64], kind[2] = { linked() + 'a' };
            sprintf(name, "codec_%s_open", kind);
            int found = !!FIND(name);
            found += !!FIND(strcat(strcpy(name, "filter_"), kind));
            found += !!FIND(strcat(strcpy(name, kind), "_begin"));
            found += !!FIND(strcat(strcpy(name, "op_"), kind));
            kind[0] = 'B', found += !!FIND(strcat(strcpy(name, "gl"), kind));
            join(name, kind, "_finish"), found += !!FIND(name);
            if (found > 9) puts("cannot load_finish");
            printf("%d", found);
        }"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let kept = "B_finish b_begin codec_b_open codec_c_open filter_b glB linked op_b";
        sandbox.root_library(
            "lib/libx.so",
            &functions(&format!("{kept} codec_b_shut")),
            "",
        );
        for compiler in [Compiler::Gcc, Compiler::Clang] {
            compile_program(&sandbox, compiler, source, "-O2 -DFIND(name)=dlsym(0,name)");
            sandbox.image("--effort=fast");
            let exports = sandbox.exports_in_image("lib/libx.so");
            assert_eq!(exports, kept, "{compiler:?}");
            sandbox.assert_image_prints("app", "6");
        }
        compile_program(&sandbox, Compiler::Gcc, source, "-O2 -DFIND=puts");
        sandbox.image("--effort=fast");
        assert!(!sandbox.exports_in_image("lib/libx.so").contains("codec"));
    }
}

#[test]
fn names_in_archives_stay_and_a_closed_one_draws_a_warning() {
    let sandbox = native();
    let kept =
        "in_ar in_bzip2 in_gzip in_jar in_library in_script in_tar in_xz in_zlib in_zstd linked";
    sandbox.root_library("lib/libx.so", &functions(&format!("{kept} unwanted")), "");
    sandbox.root_program(
        "bin/app",
        "int linked(void);",
        "linked()",
        "root/lib/libx.so",
    );
    let user = ["int in_library(void);", &function("jni", "in_library()")].concat();
    sandbox.root_library("../libjni.so", &user, "");
    sandbox.script(
        r#"text() { seq 300; echo in_$1; seq 300; }
        for tool in bzip2 gzip xz zstd; do text $tool | $tool >root/$tool; done
        text jar >A.class; zip -q inner.jar A.class libjni.so; zip -q root/app.war inner.jar
        text tar | gzip >page.gz; tar cJf root/pages page.gz
        text script >main.py; echo comment | zip -qz app.zip main.py; (echo '#!/bin/python'; cat app.zip) >root/tool
        text ar | gzip >member; ar q root/archive member; text lzma | xz --format=lzma -9 >root/old
        text zlib | /usr/bin/python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(sys.stdin.buffer.read()))' >root/zlib
        head -c 50 page.gz >root/short.gz; printf '\x04\x22\x4d\x18' >root/closed"#,
    );
    let report = sandbox.image("");
    assert_eq!(sandbox.exports_in_image("lib/libx.so"), kept);
    let warnings = report["warnings"].as_array().unwrap().iter();
    let unread = warnings.filter_map(|it| it.as_str()?.split_once(" could not be searched"));
    assert_eq!(
        Vec::from_iter(unread.map(|it| it.0)),
        ["\"closed\"", "\"old\"", "\"short.gz\""]
    );
}

#[test]
fn a_program_loses_the_exports_that_no_plug_in_uses() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let plug_in = [
            "int for_plug_in(void);",
            &function("start", "for_plug_in() + 1"),
        ]
        .concat();
        sandbox.root_library("lib/plugin.so", &plug_in, "");
        let declarations = format!(
            "extern char **environ; {}",
            functions("for_plug_in unwanted")
        );
        let call = "((int (*)(void))dlsym(dlopen(\"plugin.so\", 2), \"start\"))() + !!environ";
        for kind in ["-fPIE -pie", "-fno-pic -no-pie"] {
            sandbox.root_program("bin/app", &declarations, call, &format!("-rdynamic {kind}"));
            sandbox.image("");
            let exports = sandbox.exports_in_image("bin/app");
            assert!(
                exports.contains("for_plug_in") && !exports.contains("unwanted"),
                "{exports}"
            );
            sandbox.assert_image_prints("bin/app", "3");
        }
    }
}
