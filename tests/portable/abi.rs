//! Values that cross between portable and native code arrive as they were sent.

use super::signatures::{Layouts, generate};
use super::{header, installed, installed_for_android, workshop};
use crate::support::{Sandbox, targets};

const PORTABLE_SIDE: &str = "-DOWN(name)=portable_##name -DTHEIR(name)=native_##name";
const NATIVE_SIDE: &str = "-DOWN(name)=native_##name -DTHEIR(name)=portable_##name";
const MAIN: &str = r#"
    #include <stdio.h>
    void portable_call_all(void), native_call_all(void);
    static int checks;
    void verdict(int line, int holds) { checks++; if (!holds) printf("line %d fails\n", line); }
    int main(void) { portable_call_all(); native_call_all(); printf("%s", checks > 100 ? "checked" : "too few"); }"#;

/// `SOTRIM_TEST_SEEDS=N` tries N seeds in place of one.
pub fn libraries(layouts: Layouts) -> impl Iterator<Item = Sandbox> {
    let seeds = std::env::var("SOTRIM_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..seeds).map(move |seed| {
        let workshop = workshop();
        workshop.write("edge.c", generate(seed * 2 + layouts as u64, layouts, 30));
        workshop
            .sotrim(&format!(
                "cc -w -Oz -shared {PORTABLE_SIDE} edge.c -o libsubject.abc"
            ))
            .success();
        workshop
    })
}

#[track_caller]
pub fn assert_crosses(workshop: &Sandbox, device: &Sandbox, native_compiler: &str) {
    device.write("edge.c", workshop.read("edge.c"));
    device.write("main.c", MAIN);
    device.tool(&format!(
        "{native_compiler} -w -Wno-psabi -O1 -fPIC -c {NATIVE_SIDE} edge.c"
    ));
    device.link_program(
        "main",
        false,
        &[
            "main.c",
            "edge.o",
            "libsubject.so",
            "-Wl,--allow-shlib-undefined",
        ],
    );
    assert_eq!(device.run("main", "ndk").success(), "checked");
}

fn assert_crosses_to_gcc(layouts: Layouts, modules: usize) {
    for workshop in libraries(layouts) {
        assert_eq!(
            header(&workshop.read("libsubject.abc"))["modules"]
                .as_array()
                .unwrap()
                .len(),
            modules
        );
        for target in targets() {
            let device = installed(&workshop, target, "--effort fast");
            assert_crosses(
                &workshop,
                &device,
                &format!("{}-gcc {}", target.triple, target.flags.join(" ")),
            );
        }
    }
}

#[test]
fn generated_signatures_cross_the_edge_from_two_modules() {
    assert_crosses_to_gcc(Layouts::Shared, 2);
}

#[test]
fn generated_signatures_cross_the_edge_where_i386_has_its_own_layouts() {
    assert_crosses_to_gcc(Layouts::Any, 3);
}

/// Android has other conventions on ARM, and other long doubles on x86.
#[test]
fn generated_signatures_follow_the_conventions_of_android() {
    for workshop in libraries(Layouts::Any) {
        for target in targets()
            .into_iter()
            .filter(|target| target.name != "aarch64")
        {
            let device = installed_for_android(&workshop, target, "memcpy memset");
            assert_crosses(
                &workshop,
                &device,
                &format!(
                    "clang-22 --target={} -nostdlibinc",
                    target.android_triple(21)
                ),
            );
        }
    }
}
