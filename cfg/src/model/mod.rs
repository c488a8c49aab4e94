//! What a program is made of, and the verifier of its invariants.

mod cfi;
mod code;
mod data;
mod effort;
mod hints;
mod homes;
mod ids;
mod inputs;
mod lineage;
mod links;
mod lists;
mod program;
mod reference;
mod references;
mod rigid;
mod roots;
mod symbol;
mod tracked;
mod unwind;
mod verify;

pub use cfi::CfiInstruction;
pub use code::{Block, Cases, Function, Inst, JumpTable, Marks, Origin, TableForm};
pub use data::{
    Contents, Data, DataFixup, Identity, Label, LabelKind, NamedSection, Opaque, Placement,
    Producer,
};
pub use effort::Effort;
pub use hints::Hints;
pub use homes::Homes;
pub use ids::{
    ActionsId, BlockId, DataId, DescentId, FunctionId, Id, IdVec, InputId, Interner, RowId,
    SectionId, SymbolId, TableId,
};
pub use inputs::{DebugObject, DebugTarget, LinkedPlaces, MergedBitcode};
pub use lineage::{Ancestry, Descent, Lineage, Role, Roles, Trace};
pub use links::Links;
pub use lists::Lists;
pub use program::{Input, OriginRange, OutputKind, Program, Protections};
pub use reference::{Marker, Ref, Target};
pub use rigid::{KeptRelocation, Rigid, RigidCode, Segment, Span, TagValue};
pub use roots::{Root, RootReason};
pub use symbol::{
    Binding, Interface, Name, Scope, Symbol, SymbolKind, Version, VersionDefinition, Visibility,
};
pub use tracked::{Revision, Tracked};
pub use unwind::{Action, Actions, Cfa, Handler, RawCie, RawFrame, Row, Rule, Unwind};
pub use verify::{VerifyError, verify};
