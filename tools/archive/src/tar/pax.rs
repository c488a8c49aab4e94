//! The records of a PAX extension: `LENGTH KEY=VALUE\n`. A value may hold any byte.

pub struct Record<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    whole: &'a [u8],
}

/// `None` if they are malformed.
pub fn parse(mut text: &[u8]) -> Option<Vec<Record<'_>>> {
    let mut records = Vec::new();
    while text.first().is_some_and(|&byte| byte != 0) {
        let space = text.iter().position(|&byte| byte == b' ')?;
        let whole;
        (whole, text) = text.split_at_checked(number(&text[..space])?)?;
        let pair = whole.get(space + 1..)?.strip_suffix(b"\n")?;
        let equals = pair.iter().position(|&byte| byte == b'=')?;
        records.push(Record {
            key: &pair[..equals],
            value: &pair[equals + 1..],
            whole,
        });
    }
    Some(records)
}

pub fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub fn without(text: &[u8], key: &[u8]) -> Vec<u8> {
    let records = parse(text).unwrap_or_default();
    let others = records.iter().filter(|record| record.key != key);
    others.flat_map(|record| record.whole).copied().collect()
}
