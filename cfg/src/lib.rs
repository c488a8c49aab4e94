//! The program model, its analyses, its verifier and its text form.
//!
//! A [`Program`] holds no addresses. Every reference is a [`Ref`] to an entity, and every instruction carries its own
//! unwind row, exception handler and origin, so a pass can move it and the tables follow.

mod code;
mod data;
mod ids;
mod program;
mod reference;
mod symbol;
mod unwind;

pub use code::{Block, Cases, Function, Inst, JumpTable, Marks, Origin, TableForm};
pub use data::{Contents, Data, DataFixup, Identity, Label, LabelKind, NamedSection, Opaque, Placement, Producer};
pub use ids::{
    ActionsId, BlockId, DataId, FunctionId, Id, IdVec, InputId, Interner, RowId, SectionId, SymbolId, TableId,
};
pub use program::{Input, OriginRange, Program, Protections};
pub use reference::{Marker, Ref, Target};
pub use symbol::{Binding, Interface, Name, Scope, Symbol, SymbolKind, Version, VersionDefinition, Visibility};
pub use unwind::{Action, Actions, Cfa, Handler, RawCie, RawFrame, Row, Rule, Unwind};
