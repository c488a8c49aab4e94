//! A quick estimate of the part of a file's size that the passes change.
//!
//! It reads each instruction once and encodes nothing. It knows the usual size of each instruction,
//! jump, change of unwind rules and table entry, and nothing of alignment, the GOT or the PLT. Only
//! differences between its results mean anything.

use rayon::prelude::*;
use sotrim_cfg::{BlockId, Cases, Contents, Function, Handler, Program, Scope, Unwind};
use sotrim_emit::{FdeScope, Options, RelativePacking, SymtabExtent, UnwindPrecision};
use sotrim_isa::{Flow, InstSet};

/// An entry of an exception table.
const CALL_SITE_BYTES: u32 = 5;
/// An FDE with no rules, and its entry in `.eh_frame_hdr`.
const FDE_BYTES: u32 = 26;
/// An entry of ARM's exception index.
const INDEX_ENTRY_BYTES: u32 = 8;

pub struct Estimate {
    pub bytes: i64,
    /// The part of that which is jumps that a better order of the blocks would not need.
    pub avoidable_bytes: i64,
}

/// What it takes to price a block's jumps once all blocks have their offsets.
struct SizedBlock {
    id: BlockId,
    set: InstSet,
    /// With a final branch in its short form, and no jump to `next`.
    code_bytes: u32,
    /// Unwind rules, exception tables and jump tables.
    table_bytes: u32,
    next: Option<BlockId>,
    /// The target of a final branch, and what the branch grows by if that is far away.
    taken: Option<(BlockId, u8)>,
}

pub fn estimate(program: &Program, formats: &Options) -> Estimate {
    let chunks = program.function_order.par_chunks(256).map(|functions| {
        let mut sizer = BlockSizer::new(program, formats);
        for &id in functions {
            sizer.add_function(&program.functions[id]);
        }
        sizer.blocks
    });
    let chunks: Vec<Vec<SizedBlock>> = chunks.collect();
    let mut estimate = price_code(program, &chunks);
    estimate.bytes += data_bytes(program, formats) + symbol_bytes(program, formats);
    estimate
}

struct BlockSizer<'a> {
    program: &'a Program,
    formats: &'a Options,
    has_index: bool,
    /// Whether unwind rules are written only for calls.
    describes_only_calls: bool,
    /// The unwind row of the last instruction that the tables describe.
    row: Unwind,
    blocks: Vec<SizedBlock>,
}

impl<'a> BlockSizer<'a> {
    fn new(program: &'a Program, formats: &'a Options) -> Self {
        let has_index = program.arch.has_exception_index();
        let describes_only_calls = has_index || formats.unwind_precision == UnwindPrecision::Calls;
        BlockSizer {
            program,
            formats,
            has_index,
            describes_only_calls,
            row: Unwind::DontCare,
            blocks: Vec::new(),
        }
    }

    fn add_function(&mut self, function: &Function) {
        let mut table_bytes = if self.formats.frames == FdeScope::PerFunction {
            FDE_BYTES
        } else {
            0
        };
        let mut handler = Handler::Propagate;
        for &id in &function.blocks {
            let block = &self.program.blocks[id];
            let mut code_bytes = 0;
            for inst in &block.insts {
                let flow = inst.op.flow;
                code_bytes += u32::from(inst.op.typical_size(flow == Flow::Branch));
                if inst.unwind != self.row && (flow.is_call() || !self.describes_only_calls) {
                    table_bytes += self.change_row(inst.unwind);
                }
                if flow.is_call() && inst.handler() != handler && inst.handler() != Handler::Never {
                    handler = inst.handler();
                    table_bytes += CALL_SITE_BYTES;
                }
            }
            if let Cases::Table(table) = block.cases {
                let table = &self.program.tables[table];
                table_bytes +=
                    table.targets.len() as u32 * if table.form.is_adaptable() { 1 } else { 4 };
            }
            let taken = block.terminator().and_then(|last| {
                let growth = last
                    .op
                    .typical_size(false)
                    .saturating_sub(last.op.typical_size(true));
                Some((last.destination()?, growth))
            });
            self.blocks.push(SizedBlock {
                id,
                set: function.set,
                code_bytes,
                table_bytes,
                next: block.next,
                taken,
            });
            table_bytes = 0;
        }
    }

    /// Returns what the change costs: an advance, a new CFA, and a rule for each register that is
    /// newly saved.
    fn change_row(&mut self, to: Unwind) -> u32 {
        const ADVANCE_AND_CFA_BYTES: u32 = 3;
        const RULE_BYTES: u32 = 2;
        if to == Unwind::DontCare {
            return 0;
        }
        let from = std::mem::replace(&mut self.row, to);
        if self.has_index {
            return INDEX_ENTRY_BYTES;
        }
        let rules = |unwind: Unwind| {
            unwind
                .row()
                .map_or(0, |row| self.program.rows[row].rules.len() as u32)
        };
        // Where many rules return at once, one instruction restores a remembered row.
        ADVANCE_AND_CFA_BYTES + RULE_BYTES * rules(to).saturating_sub(rules(from)).min(2)
    }
}

/// About how far the short form of a branch reaches: it has eight bits, which count in units of the
/// alignment. Sets whose instructions all have four bytes have no short form.
fn short_reach(set: InstSet) -> u64 {
    match set.isa().alignment() {
        4.. => u64::MAX,
        alignment => 128 * u64::from(alignment),
    }
}

/// Adds up the blocks, and the jumps that their order calls for.
fn price_code(program: &Program, chunks: &[Vec<SizedBlock>]) -> Estimate {
    let blocks = || chunks.iter().flatten();
    let followers = || blocks().skip(1).map(|block| Some(block.id)).chain([None]);
    let mut offsets = program.blocks.side_table(0u64);
    // Only one block can run into another without a jump.
    let mut is_run_into = program.blocks.side_table(false);
    let mut end = 0;
    for (block, follower) in blocks().zip(followers()) {
        offsets[block.id] = end;
        end += u64::from(block.code_bytes);
        if let Some(follower) = follower {
            is_run_into[follower] = block.exits(Some(follower)).runs_on;
        }
    }

    let mut estimate = Estimate {
        bytes: 0,
        avoidable_bytes: 0,
    };
    let mut prices = JumpPrices::of(program.arch.inst_set());
    for (block, follower) in blocks().zip(followers()) {
        if prices.set != block.set {
            prices = JumpPrices::of(block.set);
        }
        let end = offsets[block.id] + u64::from(block.code_bytes);
        let is_near = |target: BlockId| offsets[target].abs_diff(end) < prices.short_reach;
        let exits = block.exits(follower);
        estimate.bytes += i64::from(block.code_bytes + block.table_bytes);
        if let Some((target, growth)) = exits.branch
            && !is_near(target)
        {
            estimate.bytes += i64::from(growth);
        }
        if let Some(target) = exits.jump {
            let bytes = i64::from(if is_near(target) {
                prices.near
            } else {
                prices.far
            });
            estimate.bytes += bytes;
            if !std::mem::replace(&mut is_run_into[target], true) {
                estimate.avoidable_bytes += bytes;
            }
        }
    }
    estimate
}

/// How control leaves a block in the file.
struct BlockExits {
    branch: Option<(BlockId, u8)>,
    jump: Option<BlockId>,
    runs_on: bool,
}

impl SizedBlock {
    /// `follower` is the block that comes after it in the order.
    fn exits(&self, follower: Option<BlockId>) -> BlockExits {
        match (self.next, self.taken) {
            (None, branch) => BlockExits {
                branch,
                jump: None,
                runs_on: false,
            },
            (next, branch) if next == follower => BlockExits {
                branch,
                jump: None,
                runs_on: true,
            },
            // The writer inverts the branch.
            (Some(next), Some((taken, growth))) if Some(taken) == follower => BlockExits {
                branch: Some((next, growth)),
                jump: None,
                runs_on: true,
            },
            (jump, branch) => BlockExits {
                branch,
                jump,
                runs_on: false,
            },
        }
    }
}

struct JumpPrices {
    set: InstSet,
    near: u8,
    far: u8,
    short_reach: u64,
}

impl JumpPrices {
    fn of(set: InstSet) -> JumpPrices {
        let jump = set.isa().jump();
        JumpPrices {
            set,
            near: jump.typical_size(true),
            far: jump.typical_size(false),
            short_reach: short_reach(set),
        }
    }
}

/// The objects, with their dynamic relocations and the unwind data of those that are opaque code.
fn data_bytes(program: &Program, formats: &Options) -> i64 {
    let word = usize::from(program.convention().pointer_size);
    let is_packed = formats.android_packing || formats.relative_packing != RelativePacking::None;
    let relocation_bytes = if is_packed { 0 } else { 3 * word };
    let mut bytes = 0;
    for data in program.data_order.iter().map(|&id| &program.data[id]) {
        if let Contents::Bytes(contents) = &data.contents {
            bytes += contents.len();
        }
        bytes += match &data.opaque {
            Some(code) => code
                .frames
                .iter()
                .map(|frame| FDE_BYTES as usize + frame.instructions.len())
                .sum(),
            None => data.fixups.len() * relocation_bytes,
        };
    }
    bytes as i64
}

/// The local names in `.symtab`, which go with what they name.
fn symbol_bytes(program: &Program, formats: &Options) -> i64 {
    if formats.symbol_table != SymtabExtent::All {
        return 0;
    }
    let entry_bytes = 8 + 2 * usize::from(program.convention().pointer_size);
    let symbols = program.symbols.values().iter();
    let local =
        symbols.filter(|symbol| symbol.scope == Scope::Local && symbol.definition.is_some());
    local
        .map(|symbol| (entry_bytes + symbol.name.len() + 1) as i64)
        .sum()
}
