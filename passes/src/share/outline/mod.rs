//! `outline` and `rename`: procedural abstraction. A sequence that occurs in several places becomes
//! one function.
//!
//! ```text
//! mov  rdi, [rbx + 8]              call shared
//! mov  esi, 16                     ...
//! call free                        call shared
//! ...                     =>
//! mov  rdi, [rbx + 8]      shared: mov  rdi, [rbx + 8]
//! mov  esi, 16                     mov  esi, 16
//! call free                        jmp  free
//! ```
//!
//! The code is written as a stream of tokens ([`stream`]), a suffix array finds what repeats
//! ([`repeats`]), the most valuable repeats are chosen greedily ([`choose`]), and the program is
//! changed ([`apply`]). `rename` also matches sequences that differ in their registers
//! ([`renaming`]).
//!
//! An outlined body has no frame, so its unwind row is that of any function's first instruction,
//! and costs nothing in a table that covers many functions. While it runs, the unwinder finds the
//! site through the return address, and applies the site's row. That is right because one row holds
//! for the whole sequence. A sequence may end in a call: the body then jumps to the callee, which
//! returns to the site, sees the stack that it always saw, and throws into the site's handler.
//!
//! Glued and observed instructions stay in line (rules 2 and 5), and no register of a deliberate
//! one is renamed (rule 1). A return address is pushed only where nothing lies below the stack
//! pointer (rule 3). An object with no bare return gains none (rule 6).

mod apply;
mod choose;
mod renaming;
mod repeats;
mod stream;

use sotrim_cfg::Program;

use crate::Context;

/// Which sequences count as the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Matching {
    Exact,
    Renamed,
}

pub fn run(program: &mut Program, context: &mut Context) {
    outline(program, context, Matching::Exact);
}

pub fn run_renaming(program: &mut Program, context: &mut Context) {
    outline(program, context, Matching::Renamed);
}

fn outline(program: &mut Program, context: &mut Context, matching: Matching) {
    let stream = stream::Stream::new(program, context, matching);
    let chosen = choose::choose(program, &stream, repeats::find(&stream.tokens), context);
    apply::apply(program, &stream, &chosen);
}
