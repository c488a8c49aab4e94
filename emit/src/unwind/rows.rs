//! The program's unwind rows, with the CIE that they are encoded against. The CIE holds the row at
//! a function's entry.

use rustc_hash::FxHashMap;
use sotrim_cfg::{Cfa, Interner, Program, RawCie, Ref, Row, RowId, Rule};
use sotrim_isa::DwarfReg;

pub struct CfiRows {
    /// The program's rows under their own indices, and those of the PLT.
    pub all: Interner<RowId, Row>,
    pub entry: RowId,
    pub code_alignment: u64,
    data_alignment: i64,
    return_column: DwarfReg,
}

impl CfiRows {
    pub fn new(program: &Program) -> CfiRows {
        let convention = program.convention();
        let mut all = program.rows.clone();
        let entry = all.intern(Row::entry(convention));
        // The data alignment is the largest power of two that divides every offset that has to be
        // factored.
        let mut factored = i64::from(convention.pointer_size);
        for row in all.all().values() {
            if let Cfa::Offset {
                offset: offset @ ..0,
                ..
            } = row.cfa
            {
                factored |= offset;
            }
            for (_, rule) in &row.rules {
                if let Rule::At(offset) | Rule::Is(offset) = rule {
                    factored |= offset;
                }
            }
        }
        let functions = program
            .function_order
            .iter()
            .map(|&id| program.functions[id].set);
        let alignments = functions
            .chain([program.arch.inst_set()])
            .map(|set| set.isa().alignment());
        CfiRows {
            all,
            entry,
            code_alignment: alignments.min().map_or(1, u64::from),
            data_alignment: -1 << factored.trailing_zeros(),
            return_column: convention.return_column,
        }
    }

    pub fn cie(&self, personality: Option<Ref>) -> RawCie {
        let entry = &self.all[self.entry];
        let mut instructions = Vec::new();
        for instruction in entry.cfi() {
            instruction.encode(entry, self.data_alignment, &mut instructions);
        }
        let CfiRows {
            code_alignment,
            data_alignment,
            return_column,
            ..
        } = *self;
        RawCie {
            code_alignment,
            data_alignment,
            return_column,
            traits: Vec::new(),
            personality,
            instructions,
        }
    }

    /// Appends the call-frame instructions that turn one row into another.
    pub fn change(&self, from: RowId, to: RowId, out: &mut Vec<u8>) {
        for instruction in self.all[from].cfi_to(&self.all[to]) {
            instruction.encode(&self.all[self.entry], self.data_alignment, out);
        }
    }
}

/// Remembers the sizes of changes, of which a program has few kinds.
pub struct ChangeSizes<'a> {
    pub rows: &'a CfiRows,
    known: FxHashMap<(RowId, RowId), u32>,
    scratch: Vec<u8>,
}

impl<'a> ChangeSizes<'a> {
    pub fn new(rows: &'a CfiRows) -> ChangeSizes<'a> {
        ChangeSizes {
            rows,
            known: FxHashMap::default(),
            scratch: Vec::new(),
        }
    }

    pub fn of(&mut self, from: RowId, to: RowId) -> u32 {
        *self.known.entry((from, to)).or_insert_with(|| {
            self.scratch.clear();
            self.rows.change(from, to, &mut self.scratch);
            self.scratch.len() as u32
        })
    }
}
