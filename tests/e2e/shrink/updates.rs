//! `--previous`.

use object::{Object, ObjectSection};

use crate::support::{Compiler, Linker, SOTRIM, Sandbox, targets, words};

/// Many functions that call each other and share code. `extra` goes into an early one. The constants
/// make the file large enough to afford a page of padding.
fn source(extra: &str) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = "int atoi(const char *); static volatile unsigned sink; const char constants[1 << 17] = {1};
        __attribute__((noinline)) static unsigned f0(unsigned x) { return x + sink; }\n"
        .to_owned();
    for number in 1..300 {
        let mut step = || {
            let (kind, callee) = (random.u32(1..6), random.u32(..number.min(4)));
            format!(
                "sink = x * {kind}1; x ^= atoi(\"{kind}\") + sink; x += f{callee}(x >> {kind}) + {number};"
            )
        };
        let body = [
            step(),
            step(),
            step(),
            if number == 20 { extra } else { "" }.into(),
        ]
        .concat();
        // As in real code, each has something of its own to be recognised by.
        let [a, b, c] = [(); 3].map(|()| random.u32(..));
        text += &format!(
            "__attribute__((noinline)) unsigned f{number}(unsigned x) {{ x = (x * {a}u + {b}u) ^ {c}u; {body} return x; }}\n"
        );
    }
    let calls: String = (1..300)
        .map(|number| format!("x = f{number}(x);"))
        .collect();
    text + &format!("int run(void) {{ unsigned x = 1; {calls} return x; }}")
}

/// The share of the code that has the same byte at the same distance from the constants.
fn likeness(sandbox: &Sandbox, old: &str, new: &str) -> f64 {
    let [old, new] = [old, new].map(|folder| {
        let bytes = sandbox.read(&format!("{folder}/libsubject.so"));
        let file = object::File::parse(&*bytes).unwrap();
        let [text, data] = [".text", ".rodata"].map(|name| file.section_by_name(name).unwrap());
        (
            text.address() as i64 - data.address() as i64,
            text.data().unwrap().to_vec(),
        )
    });
    let is_same = |(byte, place): &(&u8, i64)| old.1.get((place - old.0) as usize) == Some(byte);
    new.1.iter().zip(new.0..).filter(is_same).count() as f64 / new.1.len() as f64
}

#[test]
fn code_stays_where_the_previous_version_has_it() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        for (folder, extra) in [("one", ""), ("two", "sink = f3(x / 9) * f2(x % 7);")] {
            let object = sandbox.object(Compiler::Gcc, "lib.c", &source(extra), "-O2");
            let args = format!("{object} -s -Wl,-Bsymbolic,-z,max-page-size=4096");
            let library = format!("{folder}/libsubject.so");
            sandbox
                .link(Linker::Lld, &library, false, &words(&args))
                .success();
        }
        sandbox.script(
            "$SOTRIM shrink one/libsubject.so -o old/; $SOTRIM shrink two/libsubject.so -o fresh/
            $SOTRIM shrink two/libsubject.so -o guided/ --previous=old/libsubject.so --verify
            $SOTRIM image old -o old.tar --exclude='*'; $SOTRIM image two -o image --previous=old.tar
            cmp {guided,image}/libsubject.so
            $SOTRIM shrink one/libsubject.so -o again/ --previous=old; cmp {old,again}/libsubject.so",
        );
        let object = sandbox.object(Compiler::Gcc, "data.c", "const char only[9] = {1};", "");
        let args = format!("{object} -nostdlib");
        sandbox
            .link(Linker::Lld, "libdata.so", false, &words(&args))
            .success();
        sandbox.script(
            "$SOTRIM shrink two/libsubject.so -o alone/ --previous=libdata.so 2>&1 | grep 'no earlier version'
            cmp {fresh,alone}/libsubject.so",
        );
        sandbox.link_caller("", "two/libsubject.so");
        let [expected, got] = ["two", "guided"].map(|it| sandbox.run("caller", it).success());
        assert_eq!(got, expected);
        let [fresh, guided] = ["fresh", "guided"].map(|it| likeness(&sandbox, "old", it));
        if target.name != "arm" {
            assert!(
                guided > 0.9 && guided > fresh,
                "{}: {fresh} {guided}",
                target.name
            );
        }
        let args = "shrink two/libsubject.so -o out.so --previous=lib.c";
        sandbox.assert_refuses(SOTRIM, args, 1, "lib.c: not a folder or a tar");
    }
}
