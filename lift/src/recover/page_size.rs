//! Fits an image to larger pages than it was linked for.
//!
//! Its segments keep their distances, so all that can be chosen is where the whole image starts
//! within a page. That must leave no page to two segments, and end RELRO on a page boundary.

use object::elf;
use sotrim_cfg::{Rigid, RigidCode};

use crate::recover::error::{Attempt, obstacle, require};

pub fn enlarge(rigid: &mut Rigid, old_page: u64, page: u64) -> Attempt<()> {
    require!(
        rigid.base.is_multiple_of(page),
        "its first segment does not start on such a page"
    );
    let relro = rigid
        .segments
        .iter()
        .find(|it| it.kind == elf::PT_GNU_RELRO.0);
    // Loaders protect whole pages, so what lies before RELRO would become read-only.
    require!(
        relro.is_none_or(|relro| rigid.loads.iter().any(|load| load.address == relro.address)),
        "its RELRO starts in the middle of a segment"
    );
    let can_slide = rigid.code != RigidCode::Kept;
    let slides = (0..if can_slide { page } else { 1 }).step_by(old_page as usize);
    let mut slides = slides
        .filter(|slide| relro.is_none_or(|relro| (relro.end() + slide).is_multiple_of(page)))
        .peekable();
    require!(
        slides.peek().is_some(),
        "its RELRO would end in the middle of a page"
    );
    let parts_segments = |slide: &u64| {
        rigid.loads.is_sorted_by(|one, next| {
            (one.end() + slide).next_multiple_of(page) <= next.address + slide
        })
    };
    let slide = slides
        .find(parts_segments)
        .ok_or_else(|| obstacle("two of its segments would share a page"))?;
    if can_slide {
        rigid.raise(slide);
        rigid.code = RigidCode::Rebuilt { step: page };
    }
    Ok(())
}
