#![allow(unused_variables)]
use crate::*;
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {}
pub struct A64;
pub static CONVENTION: Convention = Convention {
    pointer_size: 8,
    stack_pointer: Reg::general(0),
    frame_pointer: Reg::general(0),
    link: None,
    red_zone: 0,
    callee_saved: RegSet::EMPTY,
    call_reads: RegSet::EMPTY,
    call_kills: RegSet::EMPTY,
    return_reads: RegSet::EMPTY,
    landing_pad_sets: RegSet::EMPTY,
    scratch: &[],
    reserved: RegSet::EMPTY,
    general: RegSet::EMPTY,
    dwarf: &[],
    return_column: DwarfReg(0),
};
impl Isa for A64 {
    fn alignment(&self) -> u8 {
        todo!()
    }
    fn decode(&self, bytes: &[u8], next_reloc: Option<(u64, &RelocKind)>) -> Result<Decoded, DecodeError> {
        todo!()
    }
    fn restore(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
        todo!()
    }
    fn encode(&self, op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError> {
        todo!()
    }
    fn steps(&self, op: &Op) -> Steps {
        todo!()
    }
    fn condition(&self, op: &Op) -> Option<Condition> {
        todo!()
    }
    fn is_padding(&self, op: &Op) -> bool {
        todo!()
    }
    fn pad(&self, bytes: &mut [u8]) {
        todo!()
    }
    fn listing(&self, op: &Op) -> String {
        todo!()
    }
}
impl Rewrite for A64 {
    fn jump(&self) -> Op {
        todo!()
    }
    fn call(&self) -> Op {
        todo!()
    }
    fn ret(&self) -> Op {
        todo!()
    }
    fn trap(&self) -> Op {
        todo!()
    }
    fn jump_to(&self, target: Reg) -> Op {
        todo!()
    }
    fn landing_pad(&self) -> Option<Op> {
        todo!()
    }
    fn typical_size(&self, op: &Op, near: bool) -> u8 {
        todo!()
    }
    fn invert(&self, branch: &Op) -> Option<Op> {
        todo!()
    }
    fn as_jump(&self, call: &Op) -> Option<Op> {
        todo!()
    }
    fn address(&self, dst: Reg) -> Option<Op> {
        todo!()
    }
    fn without_page(&self, op: &Op) -> Option<Op> {
        todo!()
    }
    fn set(&self, dst: Reg, value: u64, dead: RegSet) -> Option<Op> {
        todo!()
    }
    fn copy(&self, dst: Reg, src: Reg) -> Op {
        todo!()
    }
    fn push(&self, src: Reg) -> Op {
        todo!()
    }
    fn pop(&self, dst: Reg) -> Op {
        todo!()
    }
    fn shift_stack(&self, op: &Op, lower: i32) -> Option<Op> {
        todo!()
    }
    fn rename(&self, op: &Op, renaming: &Renaming) -> Option<Op> {
        todo!()
    }
    fn shorten(&self, op: &Op, dead: RegSet) -> Option<Op> {
        todo!()
    }
    fn fuse(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        todo!()
    }
}
impl Relocations for A64 {
    fn table(&self) -> &'static [RelocKind] {
        todo!()
    }
    fn field_size(&self, field: crate::Field) -> usize {
        todo!()
    }
    fn write_field(&self, field: crate::Field, bytes: &mut [u8], value: i64) -> Result<(), FieldError> {
        todo!()
    }
    fn raw_field(&self, instruction: &[u8]) -> Option<(u8, Fixup, i8)> {
        todo!()
    }
}
