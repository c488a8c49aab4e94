//! Generates C that passes random types across a library's edge, and checks each value on the other
//! side.

use std::fmt::Write;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layouts {
    /// No struct has an 8-byte number that i386 would place otherwise than ARM.
    Shared,
    Any,
}

#[derive(Clone)]
struct Type {
    name: String,
    /// The path from a value to each scalar that is set, with its type, or `u3` and the like for a
    /// bit-field.
    leaves: Vec<(String, String)>,
}

const NARROW: &[&str] = &[
    "char",
    "signed char",
    "unsigned char",
    "_Bool",
    "short",
    "unsigned short",
    "int",
    "long",
    "void *",
    "float",
];
const WIDE: &[&str] = &["long long", "double"];
/// Those that the default promotions leave alone.
const VARIADIC: &[&str] = &[
    "int",
    "long",
    "void *",
    "long long",
    "double",
    "long double",
];

fn scalar(name: &str) -> Type {
    Type {
        name: name.into(),
        leaves: vec![(String::new(), name.into())],
    }
}

struct Generator {
    rng: Rng,
    layouts: Layouts,
    records: Vec<Type>,
    text: String,
}

impl Generator {
    fn pick(&mut self, names: &[&str]) -> Type {
        scalar(names[self.rng.usize(..names.len())])
    }

    fn record(&mut self, number: usize) {
        // Floating-point numbers of one type have rules of their own, so they come often.
        let all = [NARROW, WIDE].concat();
        let palette: &[&str] = match self.rng.usize(..8) {
            0 => &["float"],
            1 => &["double"],
            2 => WIDE,
            3 => &["float", "int", "float _Complex"],
            _ if self.layouts == Layouts::Any => &all,
            _ => NARROW,
        };
        let is_mixed = palette.len() > 3;
        let is_union = self.rng.usize(..6) == 0;
        let most = if self.rng.usize(..8) == 0 { 20 } else { 4 };
        let count = self.rng.usize(1..=most);
        let (mut body, mut leaves) = (String::new(), Vec::new());
        let mut may_pack = count > 1 && is_mixed;
        for member in (0..count).map(|index| format!("m{index}")) {
            let mut own = Vec::new();
            let choice = self.rng.usize(..12);
            if is_mixed && choice < 2 {
                let wide = self.layouts == Layouts::Any && self.rng.bool();
                let (base, sign, width) = (
                    if wide { "long long" } else { "int" },
                    self.rng.bool(),
                    self.rng.u32(2..=if wide { 50 } else { 20 }),
                );
                write!(
                    body,
                    "{} {base} {member} : {width}; ",
                    if sign { "signed" } else { "unsigned" }
                )
                .unwrap();
                own.push((
                    format!(".{member}"),
                    format!("{}{width}", if sign { 's' } else { 'u' }),
                ));
                may_pack = false;
            } else {
                let nests = choice == 2 && self.layouts == Layouts::Any && !self.records.is_empty();
                let inner = if nests {
                    self.records[self.rng.usize(..self.records.len())].clone()
                } else {
                    self.pick(palette)
                };
                let length = if choice == 3 || choice == 4 {
                    Some(self.rng.usize(1..=3))
                } else {
                    None
                };
                let aligned = if choice == 5 && count > 1 && self.rng.usize(..3) == 0 {
                    "_Alignas(16) "
                } else {
                    ""
                };
                may_pack &= aligned.is_empty() && !nests;
                let bounds = length
                    .map(|length| format!("[{length}]"))
                    .unwrap_or_default();
                write!(body, "{aligned}{} {member}{bounds}; ", inner.name).unwrap();
                for index in 0..length.unwrap_or(1) {
                    let element = length.map(|_| format!("[{index}]")).unwrap_or_default();
                    own.extend(
                        inner.leaves.iter().map(|(path, kind)| {
                            (format!(".{member}{element}{path}"), kind.clone())
                        }),
                    );
                }
            }
            if !is_union {
                leaves.extend(own);
            } else if leaves.is_empty() || self.rng.bool() {
                leaves = own;
            }
        }
        let kind = if is_union { "union" } else { "struct" };
        let packed = if may_pack && self.rng.usize(..6) == 0 {
            "__attribute__((packed))"
        } else {
            ""
        };
        let tag = if self.rng.bool() {
            format!("tag{number}")
        } else {
            String::new()
        };
        writeln!(
            self.text,
            "typedef {kind} {packed} {tag} {{ {body}}} T{number};"
        )
        .unwrap();
        self.records.push(Type {
            name: format!("T{number}"),
            leaves,
        });
    }

    fn any_type(&mut self, is_variadic: bool) -> Type {
        match self.rng.usize(..10) {
            0..5 => self.records[self.rng.usize(..self.records.len())].clone(),
            5..8 if !is_variadic => self.pick(NARROW),
            8 => self.pick(&["float _Complex", "double _Complex", "long double"]),
            _ => self.pick(VARIADIC),
        }
    }

    fn literal(&mut self, kind: &str) -> String {
        let real = f64::from(self.rng.i16(..)) / 4.0;
        match (kind, kind[1..].parse::<u32>()) {
            (_, Ok(width)) if kind.starts_with('u') => format!("{}ull", self.rng.u64(..1 << width)),
            (_, Ok(width)) => format!("{}ll", self.rng.i64(-(1 << (width - 1))..1 << (width - 1))),
            ("float" | "double" | "long double", _) => format!("{real:?}"),
            ("float _Complex" | "double _Complex", _) => {
                format!("({real:?} + {}.5i)", self.rng.u8(..))
            }
            ("void *", _) => format!("(void *)(long){}ull", self.rng.u64(..)),
            _ => format!("({kind}){}ull", self.rng.u64(..)),
        }
    }

    /// A statement that declares and sets the variable, and one that checks it.
    fn value(&mut self, of: &Type, name: &str) -> (String, String) {
        let (mut set, mut check) = (format!("{} {name}; ", of.name), String::new());
        for (path, kind) in &of.leaves {
            let literal = self.literal(kind);
            write!(set, "{name}{path} = {literal}; ").unwrap();
            write!(check, "CHECK({name}{path} == {literal}); ").unwrap();
        }
        (set, check)
    }

    /// Returns the statements that call the other side's copy of the function.
    fn function(&mut self, number: usize) -> String {
        let is_variadic = self.rng.usize(..3) == 0;
        let count = self.rng.usize(1..=12);
        let fixed = if is_variadic {
            self.rng.usize(..count.min(4))
        } else {
            count
        };
        let result = self.any_type(false);
        let (set_result, check_result) = self.value(&result, "result");
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        let (mut sets, mut checks, mut reads) = (String::new(), String::new(), String::new());
        for index in 0..count {
            let (of, name) = (self.any_type(index >= fixed), format!("a{index}"));
            let (set, check) = self.value(&of, &name);
            sets += &set;
            if index < fixed {
                parameters.push(format!("{} {name}", of.name));
                checks += &check;
            } else {
                write!(
                    reads,
                    "{0} {name} = va_arg(list, {0}); {check}\n  ",
                    of.name
                )
                .unwrap();
            }
            arguments.push(name);
        }
        if is_variadic {
            parameters.push("int last, ...".into());
            arguments.insert(fixed, "0".into());
            writeln!(
                self.text,
                "void THEIR(read{number})(va_list);\nvoid OWN(read{number})(va_list list) {{\n  {reads}}}"
            )
            .unwrap();
            write!(
                checks,
                "va_list list, copy; va_start(list, last); va_copy(copy, list); THEIR(read{number})(copy); va_end(copy);\n  {reads}va_end(list);"
            )
            .unwrap();
        }
        let (parameters, arguments, result) =
            (parameters.join(", "), arguments.join(", "), result.name);
        writeln!(self.text, "{result} THEIR(f{number})({parameters});").unwrap();
        writeln!(
            self.text,
            "{result} OWN(f{number})({parameters}) {{\n  {checks}\n  {set_result}return result;\n}}"
        )
        .unwrap();
        // Where one file has pointers to functions of both, a call cannot tell char from signed
        // char.
        let callee = if self.rng.bool() && !parameters.contains("signed char") {
            write!(
                sets,
                "__typeof__(THEIR(f{number})) *volatile pointer = THEIR(f{number}); "
            )
            .unwrap();
            "pointer".into()
        } else {
            format!("THEIR(f{number})")
        };
        format!("  {{ {sets}\n    {result} result = {callee}({arguments});\n    {check_result}}}\n")
    }
}

/// One source for both sides. `OWN` and `THEIR` must be defined to give names a prefix.
pub fn generate(seed: u64, layouts: Layouts, functions: usize) -> String {
    let text =
        "#include <stdarg.h>\nvoid verdict(int line, int holds);\n#define CHECK(claim) verdict(__LINE__, claim)\n"
            .into();
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        layouts,
        records: Vec::new(),
        text,
    };
    for number in 0..functions {
        generator.record(number);
    }
    let calls: String = (0..functions)
        .map(|number| generator.function(number))
        .collect();
    format!("{}void OWN(call_all)(void) {{\n{calls}}}\n", generator.text)
}
