//! Finds the instructions that a pass moved past each other, by comparing each block with what it
//! was.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, IdVec, Inst, Origin, Program};
use sotrim_isa::RegSet;

use crate::original::Original;

/// The instructions that now run on the other side of one.
#[derive(Default)]
pub struct Passed {
    pub origins: Vec<Origin>,
    /// What they wrote when they were moved.
    pub writes: RegSet,
}

#[derive(Default)]
pub struct Reorderings {
    blocks: IdVec<BlockId, Vec<Origin>>,
    pub passed: FxHashMap<Origin, Passed>,
}

impl Reorderings {
    pub fn observe(&mut self, original: &Original, program: &Program) {
        while self.blocks.len() < program.blocks.len() {
            self.blocks.push(Vec::new());
        }
        for block in program.block_order() {
            let insts = &program.blocks[block].insts;
            let origins = || insts.iter().map(|inst| inst.origin);
            if !origins().eq(self.blocks[block].iter().copied()) {
                let before = std::mem::replace(&mut self.blocks[block], origins().collect());
                self.compare(original, program, &before, insts);
            }
        }
    }

    fn compare(
        &mut self,
        original: &Original,
        program: &Program,
        before: &[Origin],
        insts: &[Inst],
    ) {
        // Copies share an origin. The first of them is taken to be still the first, and so on.
        let mut places: FxHashMap<Origin, Vec<usize>> = FxHashMap::default();
        for (place, &origin) in before.iter().enumerate().rev() {
            places.entry(origin).or_default().push(place);
        }
        // An insertion sort meets each pair that is out of order once.
        let mut sorted: Vec<(usize, &Inst)> = Vec::new();
        for inst in insts.iter().filter(|inst| inst.origin != Origin::NONE) {
            let Some(place) = places.get_mut(&inst.origin).and_then(Vec::pop) else {
                continue;
            };
            let at = sorted.partition_point(|earlier| earlier.0 < place);
            for &(_, other) in &sorted[at..] {
                self.note(original, program, inst, other);
                self.note(original, program, other, inst);
            }
            sorted.insert(at, (place, inst));
        }
    }

    fn note(&mut self, original: &Original, program: &Program, inst: &Inst, other: &Inst) {
        let others = program.lineage.roles(other.trace(), original);
        for role in program
            .lineage
            .roles(inst.trace(), original)
            .iter()
            .filter(|role| !role.is_folded)
        {
            let passed = self.passed.entry(role.origin).or_default();
            passed.origins.extend(
                others
                    .iter()
                    .filter(|other| !other.is_folded)
                    .map(|other| other.origin),
            );
            passed.writes |= other.op.effects.writes;
        }
    }
}
