//! Tables of numbers with a name at the end of each row, as text or as Markdown.

use crate::names::printable;

/// Longer names are cut, since a template's may fill a screen.
const MOST_NAME_CHARACTERS: usize = 160;

pub struct TextTable {
    /// Of the numbers, and last of the name.
    headings: &'static [&'static str],
    rows: Vec<(Vec<String>, RowLabel)>,
}

pub enum RowLabel {
    /// From an input, so it may hold anything.
    Name(String),
    Words(String),
}

impl TextTable {
    /// The first `most` of `items`, and then a row that `rest` makes of any others.
    pub fn new<T>(
        headings: &'static [&'static str],
        items: &[T],
        most: usize,
        row: impl Fn(&T) -> (Vec<String>, RowLabel),
        rest: impl Fn(&[T]) -> Vec<String>,
    ) -> TextTable {
        let (shown, others) = items.split_at(most.min(items.len()));
        let mut rows: Vec<_> = shown.iter().map(row).collect();
        if !others.is_empty() {
            rows.push((
                rest(others),
                RowLabel::Words(format!("and {} more", grouped(others.len() as u64))),
            ));
        }
        TextTable { headings, rows }
    }

    /// After a blank line. Nothing if there are no rows.
    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let (last, numbers) = self
            .headings
            .split_last()
            .expect("a table has a heading for its names");
        let line = |cells: &mut dyn Iterator<Item = &str>, name: &str| {
            cells.map(|cell| format!("{cell:>11} ")).collect::<String>() + " " + name + "\n"
        };
        let mut text = "\n".to_owned() + &line(&mut numbers.iter().copied(), last);
        for (cells, label) in &self.rows {
            let name = match label {
                RowLabel::Name(name) => shortened(name),
                RowLabel::Words(words) => printable(words),
            };
            text += &line(&mut cells.iter().map(String::as_str), &name);
        }
        text
    }

    /// After a blank line. Nothing if there are no rows.
    pub fn markdown(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let mut text = format!(
            "\n| {} |\n|{}---|\n",
            self.headings.join(" | "),
            "---:|".repeat(self.headings.len() - 1)
        );
        for (cells, label) in &self.rows {
            let name = match label {
                RowLabel::Name(name) => code_span(name),
                RowLabel::Words(words) => words.clone(),
            };
            text += &format!("| {} | {name} |\n", cells.join(" | "));
        }
        text
    }
}

fn shortened(name: &str) -> String {
    let name = printable(name);
    name.char_indices()
        .nth(MOST_NAME_CHARACTERS)
        .map_or_else(|| name.clone(), |(cut, _)| format!("{}…", &name[..cut]))
}

/// Markdown that shows `name` as it is, even in a table's cell.
pub fn code_span(name: &str) -> String {
    // A backslash is doubled so that it cannot undo the one before a bar.
    let name = shortened(name).replace('\\', "\\\\").replace('|', "\\|");
    let longest_run = name
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let (fence, gap) = (
        "`".repeat(longest_run + 1),
        if longest_run > 0 || name.is_empty() {
            " "
        } else {
            ""
        },
    );
    format!("{fence}{gap}{name}{gap}{fence}")
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

pub fn signed(number: i64) -> String {
    let sign = match number {
        ..0 => "-",
        0 => "",
        1.. => "+",
    };
    format!("{sign}{}", grouped(number.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::{code_span, signed};

    #[test]
    fn a_name_cannot_leave_its_cell() {
        assert_eq!(code_span("operator|(A<int>*)"), "`operator\\|(A<int>*)`");
        assert_eq!(code_span("a``b\n\\|"), "``` a``b\\\\n\\\\\\| ```");
    }

    #[test]
    fn numbers_are_grouped() {
        assert_eq!(
            [-1_234_567, 0, 999, 1000].map(signed),
            ["-1,234,567", "0", "+999", "+1,000"]
        );
    }
}
