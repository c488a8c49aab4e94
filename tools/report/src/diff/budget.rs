//! How much growth is allowed.

use std::fmt;
use std::str::FromStr;

use glob::Pattern;
use sotrim_isa::Arch;

const UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
];
/// Few enough that no product overflows.
const MOST_DIGITS: usize = 18;

/// Such as `16KiB`, `2.5%` or `libfoo.so=2%`. It is kept as a fraction, so that growth of exactly the budget
/// passes.
#[derive(Clone, Debug)]
pub struct Budget {
    text: String,
    /// The libraries that it is for, if not all.
    scope: Option<Pattern>,
    digits: u128,
    divisor: u128,
    unit: BudgetUnit,
}

#[derive(Clone, Copy, Debug)]
enum BudgetUnit {
    Bytes(u64),
    Percent,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected a size such as 16KiB, 1.5MB or 400, or a share such as 2%, perhaps after LIBRARY= or ABI="
)]
pub struct BadBudget;

impl FromStr for Budget {
    type Err = BadBudget;

    fn from_str(text: &str) -> Result<Budget, BadBudget> {
        let (scope, text) = match text.rsplit_once(['=', ':']) {
            Some((scope, text)) => (
                Some(Pattern::new(scope.trim()).map_err(|_| BadBudget)?),
                text,
            ),
            None => (None, text),
        };
        let text = text.trim();
        let name = text
            .trim_start_matches(|character: char| character == '.' || character.is_ascii_digit());
        let number = &text[..text.len() - name.len()];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() > MOST_DIGITS {
            return Err(BadBudget);
        }
        let digits = [whole, fraction].concat().parse().map_err(|_| BadBudget)?;
        let unit = match name.trim_start() {
            "%" => BudgetUnit::Percent,
            name => BudgetUnit::Bytes(
                UNITS
                    .iter()
                    .find(|unit| unit.0.eq_ignore_ascii_case(name))
                    .ok_or(BadBudget)?
                    .1,
            ),
        };
        Ok(Budget {
            text: format!("{number}{}", name.trim_start()),
            scope,
            digits,
            divisor: 10u128.pow(fraction.len() as u32),
            unit,
        })
    }
}

impl Budget {
    pub fn is_for_all(&self) -> bool {
        self.scope.is_none()
    }

    /// A scope names a machine, an ABI, a path, or any part of one. A file's version may be left
    /// out.
    pub fn covers(&self, path: &str, machine: &str) -> bool {
        let Some(scope) = &self.scope else {
            return true;
        };
        let arch = Arch::ALL.into_iter().find(|arch| arch.name() == machine);
        let wholes = [path, super::without_version(path)];
        let parts = wholes.into_iter().flat_map(|path| path.split('/'));
        let mut names = wholes.into_iter().chain(parts).chain([machine]);
        names.any(|name| scope.matches(name))
            || arch.is_some_and(|arch| scope.matches(arch.names().android_abi))
    }

    pub fn allowed_bytes(&self, old_bytes: u64) -> u64 {
        let allowed = match self.unit {
            BudgetUnit::Bytes(bytes) => self.digits * u128::from(bytes) / self.divisor,
            BudgetUnit::Percent => self.digits * u128::from(old_bytes) / (100 * self.divisor),
        };
        allowed.try_into().unwrap_or(u64::MAX)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(scope) = &self.scope {
            write!(f, "{scope}=")?;
        }
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::Budget;

    #[test]
    fn sizes_and_shares() {
        let allowed = |text: &str| {
            text.parse::<Budget>()
                .ok()
                .map(|budget| budget.allowed_bytes(10_000))
        };
        for (text, bytes) in [
            ("0", 0),
            ("16KiB", 16_384),
            ("1.5 kb", 1_500),
            ("2%", 200),
            ("0.57%", 57),
            ("1MiB", 1 << 20),
        ] {
            assert_eq!(allowed(text), Some(bytes), "{text}");
        }
        for text in [
            "",
            "%",
            "-1",
            "16K",
            "1.2.3",
            "1,000",
            "1e3",
            "NaN%",
            "9999999999999999999",
        ] {
            assert_eq!(allowed(text), None, "{text}");
        }
    }
}
