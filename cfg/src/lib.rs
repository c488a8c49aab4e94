//! The program model, its analyses, its verifier and its text form.
//!
//! A [`Program`] holds no addresses. Every reference is a [`Ref`] to an entity, and every instruction carries its own
//! unwind row, exception handler and origin, so a pass can move it and the tables follow.

mod call_graph;
mod code;
mod data;
mod entries;
pub mod frame;
mod heat;
mod ids;
pub mod intent;
mod lineage;
mod lists;
mod liveness;
mod order;
mod program;
mod reference;
mod references;
mod summary;
mod symbol;
pub mod text;
mod unwind;
mod values;
mod verify;
mod worklist;

pub use call_graph::CallGraph;
pub use code::{Block, Cases, Function, Inst, JumpTable, Marks, Origin, TableForm};
pub use data::{Contents, Data, DataFixup, Identity, Label, LabelKind, NamedSection, Opaque, Placement, Producer};
pub use entries::{Entries, Entry, Reached};
pub use heat::{Count, Heat};
pub use ids::{
    ActionsId, BlockId, DataId, DescentId, FunctionId, Id, IdVec, InputId, Interner, RowId, SectionId, SymbolId,
    TableId,
};
pub use lineage::{Ancestry, Descent, Lineage, Role, Roles, Trace};
pub use lists::Lists;
pub use liveness::{Liveness, Outside};
pub use order::Ranks;
pub use program::{Input, OriginRange, Program, Protections};
pub use reference::{Marker, Ref, Target};
pub use summary::{Summaries, Summary};
pub use symbol::{Binding, Interface, Name, Scope, Symbol, SymbolKind, Version, VersionDefinition, Visibility};
pub use unwind::{Action, Actions, Cfa, Handler, RawCie, RawFrame, Row, Rule, Unwind};
pub use values::{Known, Value, Values};
pub use verify::{VerifyError, verify};
pub use worklist::Worklist;
