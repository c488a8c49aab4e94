//! Assignments to symbols, in scripts and after `--defsym`.

use sotrim_elf::script::{ScriptError, ScriptLexer, ScriptToken, Words};

use crate::link::{Error, Flavour};

/// Parsing and evaluation recurse once for each.
const MAX_OPERANDS: usize = 256;

pub(crate) struct Assignment {
    /// For messages: the option, or the script and its line.
    pub site: String,
    pub name: String,
    pub value: ScriptExpression,
    /// It counts only if something refers to the symbol and nothing else defines it.
    pub is_provided: bool,
    pub is_hidden: bool,
}

pub(crate) enum ScriptExpression {
    Number(i64),
    Symbol(String),
    /// `DEFINED(name)`
    Defined(String),
    Binary(Operator, Box<[ScriptExpression; 2]>),
    /// `condition ? then : else`
    Choice(Box<[ScriptExpression; 3]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Both,
    Either,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// With C's precedence. Each comes before those that it starts with.
const OPERATORS: [(&str, Operator, u8); 18] = [
    ("||", Operator::Either, 0),
    ("&&", Operator::Both, 1),
    ("|", Operator::Or, 2),
    ("^", Operator::Xor, 3),
    ("&", Operator::And, 4),
    ("==", Operator::Equal, 5),
    ("!=", Operator::Unequal, 5),
    ("<<", Operator::ShiftLeft, 7),
    (">>", Operator::ShiftRight, 7),
    ("<=", Operator::AtMost, 6),
    (">=", Operator::AtLeast, 6),
    ("<", Operator::Less, 6),
    (">", Operator::Greater, 6),
    ("+", Operator::Add, 8),
    ("-", Operator::Subtract, 8),
    ("*", Operator::Multiply, 9),
    ("/", Operator::Divide, 9),
    ("%", Operator::Remainder, 9),
];

const SIGNS: [(&str, Option<Operator>); 9] = [
    ("=", None),
    ("+=", Some(Operator::Add)),
    ("-=", Some(Operator::Subtract)),
    ("*=", Some(Operator::Multiply)),
    ("/=", Some(Operator::Divide)),
    ("<<=", Some(Operator::ShiftLeft)),
    (">>=", Some(Operator::ShiftRight)),
    ("&=", Some(Operator::And)),
    ("|=", Some(Operator::Or)),
];

impl Operator {
    /// `None` for a division by zero. As in other linkers, only a division is signed.
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        let (wide_left, wide_right) = (left as u64, right as u64);
        Some(match self {
            Operator::Add => left.wrapping_add(right),
            Operator::Subtract => left.wrapping_sub(right),
            Operator::Multiply => left.wrapping_mul(right),
            Operator::Divide => left.checked_div(right)?,
            Operator::Remainder => left.checked_rem(right)?,
            Operator::ShiftLeft => left.wrapping_shl(right as u32),
            Operator::ShiftRight => wide_left.wrapping_shr(right as u32) as i64,
            Operator::And => left & right,
            Operator::Or => left | right,
            Operator::Xor => left ^ right,
            Operator::Both => (left != 0 && right != 0).into(),
            Operator::Either => (left != 0 || right != 0).into(),
            Operator::Equal => (left == right).into(),
            Operator::Unequal => (left != right).into(),
            Operator::Less => (wide_left < wide_right).into(),
            Operator::AtMost => (wide_left <= wide_right).into(),
            Operator::Greater => (wide_left > wide_right).into(),
            Operator::AtLeast => (wide_left >= wide_right).into(),
        })
    }
}

impl ScriptExpression {
    /// The symbols whose values it needs whatever the inputs are.
    pub fn symbols(&self) -> Vec<&str> {
        match self {
            ScriptExpression::Number(_) | ScriptExpression::Defined(_) => Vec::new(),
            ScriptExpression::Symbol(name) => vec![name],
            ScriptExpression::Binary(_, sides) => {
                sides.iter().flat_map(ScriptExpression::symbols).collect()
            }
            ScriptExpression::Choice(parts) => parts[0].symbols(),
        }
    }
}

pub(crate) fn parse_defsym(text: &str, flavour: Flavour) -> Result<Assignment, Error> {
    let site = format!("--defsym={text}");
    let parse = || {
        let mut lexer = ScriptLexer::new("", text, Words::Operands)?;
        let assignment = parse_assignment(&mut lexer, flavour)?;
        match lexer.next_token()? {
            ScriptToken::End => Ok(assignment),
            other => Err(lexer.unexpected(other, "an operator")),
        }
    };
    match parse() {
        Ok(assignment) => Ok(Assignment { site, ..assignment }),
        Err(ScriptError { cause, .. }) => Err(Error::Option {
            option: site,
            cause,
        }),
    }
}

pub(super) fn starts_assignment(lexer: &ScriptLexer<'_>) -> bool {
    let mut ahead = lexer.clone();
    ahead.words = Words::Operands;
    matches!(
        ahead.next_token(),
        Ok(ScriptToken::Word(_) | ScriptToken::Quoted(_))
    ) && matches!(ahead.accept_any(&SIGNS.map(|sign| sign.0)), Ok(Some(_)))
}

/// Reads `name = expression`.
pub(super) fn parse_assignment(
    lexer: &mut ScriptLexer<'_>,
    flavour: Flavour,
) -> Result<Assignment, ScriptError> {
    let words = std::mem::replace(&mut lexer.words, Words::Operands);
    let mut parser = ExpressionParser {
        lexer,
        flavour,
        operands: 0,
    };
    let name = parser.symbol()?;
    let site = format!("{}:{}", parser.lexer.file, parser.lexer.line);
    let Some(sign) = parser.lexer.accept_any(&SIGNS.map(|sign| sign.0))? else {
        let found = parser.lexer.next_token()?;
        return Err(parser.lexer.unexpected(found, "'='"));
    };
    let mut value = parser.expression()?;
    if let Some(operator) = SIGNS[sign].1 {
        value = ScriptExpression::Binary(
            operator,
            Box::new([ScriptExpression::Symbol(name.clone()), value]),
        );
    }
    lexer.words = words;
    Ok(Assignment {
        site,
        name,
        value,
        is_provided: false,
        is_hidden: false,
    })
}

struct ExpressionParser<'a, 'b> {
    lexer: &'b mut ScriptLexer<'a>,
    flavour: Flavour,
    operands: usize,
}

impl ExpressionParser<'_, '_> {
    fn expression(&mut self) -> Result<ScriptExpression, ScriptError> {
        let condition = self.binary(0)?;
        if !self.lexer.accept(ScriptToken::Mark('?')) {
            return Ok(condition);
        }
        let then = self.expression()?;
        self.lexer.expect(':')?;
        Ok(ScriptExpression::Choice(Box::new([
            condition,
            then,
            self.expression()?,
        ])))
    }

    /// Stops at an operator that binds less than `least`.
    fn binary(&mut self, least: u8) -> Result<ScriptExpression, ScriptError> {
        let mut left = self.operand()?;
        loop {
            let mut ahead = self.lexer.clone();
            match ahead
                .accept_any(&OPERATORS.map(|entry| entry.0))?
                .map(|index| OPERATORS[index])
            {
                Some((_, operator, precedence)) if precedence >= least => {
                    *self.lexer = ahead;
                    left = ScriptExpression::Binary(
                        operator,
                        Box::new([left, self.binary(precedence + 1)?]),
                    );
                }
                _ => return Ok(left),
            }
        }
    }

    fn operand(&mut self) -> Result<ScriptExpression, ScriptError> {
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(self.lexer.error(format!(
                "an expression may have at most {MAX_OPERANDS} operands"
            )));
        }
        let mut ahead = self.lexer.clone();
        let token = ahead.next_token()?;
        let is_call = ahead.clone().accept(ScriptToken::Mark('('));
        let is_number = matches!(token, ScriptToken::Word(word) if word.starts_with(|char: char| char.is_ascii_digit()));
        if matches!(token, ScriptToken::Word(_) | ScriptToken::Quoted(_)) && !is_call && !is_number
        {
            return self.symbol().map(ScriptExpression::Symbol);
        }
        *self.lexer = ahead;
        let with = |operator, number, operand| {
            ScriptExpression::Binary(
                operator,
                Box::new([ScriptExpression::Number(number), operand]),
            )
        };
        Ok(match token {
            ScriptToken::Mark('+') => self.operand()?,
            ScriptToken::Mark('-') => with(Operator::Subtract, 0, self.operand()?),
            ScriptToken::Mark('~') => with(Operator::Xor, -1, self.operand()?),
            ScriptToken::Mark('!') => with(Operator::Equal, 0, self.operand()?),
            ScriptToken::Mark('(') => {
                let inner = self.expression()?;
                self.lexer.expect(')')?;
                inner
            }
            ScriptToken::Word("DEFINED") => {
                self.lexer.expect('(')?;
                let name = self.symbol()?;
                self.lexer.expect(')')?;
                ScriptExpression::Defined(name)
            }
            ScriptToken::Word(word) if is_number => ScriptExpression::Number(
                self.number(word)
                    .ok_or_else(|| self.lexer.unexpected(token, "a number"))?,
            ),
            other => {
                return Err(self
                    .lexer
                    .unexpected(other, "a number, a symbol or DEFINED"));
            }
        })
    }

    fn symbol(&mut self) -> Result<String, ScriptError> {
        match self.lexer.next_token()? {
            ScriptToken::Word(".") => {
                Err(self.lexer.error("the location counter is not supported"))
            }
            ScriptToken::Word(name) if !name.starts_with(|char: char| char.is_ascii_digit()) => {
                Ok(name.to_owned())
            }
            ScriptToken::Quoted(name) if !name.is_empty() => Ok(name.to_owned()),
            other => Err(self.lexer.unexpected(other, "a symbol")),
        }
    }

    fn number(&self, word: &str) -> Option<i64> {
        let word = word.to_ascii_lowercase();
        let scaled = |(suffix, shift)| Some((word.strip_suffix(suffix)?, shift));
        let (digits, shift) = [('k', 10), ('m', 20)]
            .into_iter()
            .find_map(scaled)
            .unwrap_or((&word, 0));
        let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_suffix('h')) {
            Some(digits) => (digits, 16),
            None if digits.starts_with('0') && self.flavour == Flavour::Gnu => (digits, 8),
            None => (digits, 10),
        };
        Some((u64::from_str_radix(digits, radix).ok()? << shift) as i64)
    }
}
