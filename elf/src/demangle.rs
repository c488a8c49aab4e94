//! Demangles C++ names, in the spelling of GNU's tools, which is the one that version scripts use.

/// Longer names stay mangled, since substitutions can make the result grow exponentially.
const MAX_DEMANGLED: usize = 1 << 16;

/// `None` for a name that is not mangled, or that cannot be demangled.
pub fn demangle(name: &[u8]) -> Option<String> {
    let rest = name.strip_prefix(b"_Z")?;
    // The demangler has its own words for these, and GNU's are the ones that scripts use.
    let text = match rest {
        [b'T', b'V', class @ ..] => format!("vtable for {}", type_name(class)?),
        [b'T', b'T', class @ ..] => format!("VTT for {}", type_name(class)?),
        [b'T', b'h', ..] => format!(
            "non-virtual thunk to {}",
            plain(b"_Z", skip_call_offset(&rest[1..])?)?
        ),
        [b'T', b'v', ..] => format!(
            "virtual thunk to {}",
            plain(b"_Z", skip_call_offset(&rest[1..])?)?
        ),
        [b'T', b'c', offsets @ ..] => {
            format!(
                "covariant return thunk to {}",
                plain(b"_Z", skip_call_offset(skip_call_offset(offsets)?)?)?
            )
        }
        _ => plain(b"_Z", rest)?,
    };
    Some(close_templates(&text))
}

/// A function's name for a list of many: without its parameters and the arguments of its templates.
pub fn short_name(name: &[u8]) -> String {
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let mut text = BoundedText(String::new());
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with(b"_Z"));
    if symbol.is_none_or(|it| it.structured_demangle(&mut text, &options).is_err()) {
        return String::from_utf8_lossy(name).into_owned();
    }
    let (mut short, mut depth) = (String::new(), 0usize);
    for letter in text.0.chars() {
        let is_operator = depth == 0
            && short
                .trim_end_matches(['<', '>', '-', '='])
                .ends_with("operator");
        match letter {
            '<' if !is_operator => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(letter),
            _ => {}
        }
    }
    short.trim_end().to_owned()
}

/// Demanglers differ on the space in `> >`, so it is ignored in names and patterns alike.
pub(crate) fn close_templates(text: &str) -> String {
    text.replace("> >", ">>").replace("> >", ">>")
}

fn type_name(class: &[u8]) -> Option<String> {
    plain(b"_ZTI", class)?
        .strip_prefix("typeinfo for ")
        .map(str::to_owned)
}

fn skip_call_offset(text: &[u8]) -> Option<&[u8]> {
    let numbers = if text.first()? == &b'v' { 2 } else { 1 };
    text.splitn(numbers + 1, |&byte| byte == b'_').nth(numbers)
}

fn plain(prefix: &[u8], rest: &[u8]) -> Option<String> {
    let mut text = BoundedText(String::new());
    let symbol = cpp_demangle::Symbol::new([prefix, rest].concat()).ok()?;
    symbol
        .structured_demangle(&mut text, &Default::default())
        .ok()?;
    Some(text.0)
}

struct BoundedText(String);

impl std::fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED {
            Err(std::fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn special_names_read_as_gnu_tools_print_them() {
        for (mangled, expected) in [
            ("_ZN2ns1A1fEPKci", "ns::A::f(char const*, int)"),
            ("_ZTVN2ns1AE", "vtable for ns::A"),
            ("_ZTTN2ns1AE", "VTT for ns::A"),
            ("_ZTIN2ns1AE", "typeinfo for ns::A"),
            ("_ZTSN2ns1AE", "typeinfo name for ns::A"),
            ("_ZThn8_N2ns1AD1Ev", "non-virtual thunk to ns::A::~A()"),
            ("_ZTv0_n24_N2ns1AD1Ev", "virtual thunk to ns::A::~A()"),
            ("_ZTch0_v0_n24_N1A1fEv", "covariant return thunk to A::f()"),
            ("_ZGVZ1fvE1x", "guard variable for f()::x"),
            ("_Z1f1AI1BI1CIiEEE", "f(A<B<C<int>>>)"),
        ] {
            assert_eq!(demangle(mangled.as_bytes()).as_deref(), Some(expected));
        }
        assert_eq!(demangle(b"i"), None);
    }
}
