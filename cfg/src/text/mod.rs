//! A program as text, for dumps and for tests of passes.
//!
//! ```text
//! target x86_64
//! symbol @puts imported function
//! symbol @greet exported function is=greet
//! row r0 cfa=7+8 16=at(-8)
//!
//! function greet
//!   85ff unwind=r0 ; test edi,edi
//!   7400 fix=branch:place to=greet.2 ; je
//!   goto greet.1
//! greet.1:
//!   488d3d00000000 fix=word4:place to=hello ; lea rdi,[rip]
//!   eb00 fix=branch:place to=@puts ; jmp
//! greet.2:
//!   c3 ; ret
//!
//! data hello string
//!   bytes 686900
//! ```
//!
//! A line is a keyword or an instruction's bytes, then words in any order; `;` starts a comment.
//! Defaults are left out. An instruction has the row of the one before it in its function, and the
//! origin that follows that one's.
//!
//! Entities go by labels, which share one name space. An entity's name is its label up to any `'`,
//! unless `name=` gives another. A function's label is that of its first block. Names escape bytes
//! as `\xNN`.
//!
//! A reference is `target+offset`, or `via(target+offset)+addend`, and then `^anchor` if it has
//! one. A target is a label, `@symbol`, `%marker`, `%start.SECTION`, `%end.SECTION`, `%base.TABLE`
//! or `%absolute`.
//!
//! Lines that start with `rigid` describe the [image](crate::Rigid) of a library that was linked
//! before.

mod labels;
mod line;
mod parse;
mod print;
mod rigid;
mod words;

pub use parse::parse;
pub use print::print;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    pub line: usize,
    pub cause: String,
}
