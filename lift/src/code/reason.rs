//! Why code stays opaque.

use sotrim_isa::DecodeError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpaqueReason {
    #[error("its section keeps its name and its layout")]
    NamedSection,
    #[error("its section has no bytes")]
    Empty,
    #[error("{0} at offset {1:#x}")]
    Undecodable(DecodeError, u32),
    #[error("data among the instructions")]
    Data,
    #[error("it is laid out for control-flow integrity")]
    TypeTag,
    #[error("functions that overlap")]
    Overlap,
    #[error("bytes that control does not reach")]
    Unreached,
    #[error("control runs off the end of the section")]
    RunsOff,
    #[error("its last call may return into the next function")]
    RunsOn,
    #[error("its branches are padded against an erratum")]
    AlignedBranches,
    #[error("a thread may be cancelled at any instruction")]
    Cancellation,
    #[error("it is one of a row of jumps, whose addresses may be checked")]
    JumpRow,
    #[error("it is assembly whose address is taken")]
    TakenAssembly,
    #[error("a reference into an instruction, into padding or out of the section")]
    StrayReference,
    #[error("its bytes are read as data")]
    ReadAsData,
    #[error("the address of a label is taken")]
    LabelTaken,
    #[error("data holds its distance from something else")]
    Distance,
    #[error("it is listed for patching")]
    Patched,
    #[error("a section that is not loaded describes a place in it")]
    Described,
    #[error("data holds the address of its jump table")]
    NamedTable,
    #[error("a call into the middle of a function")]
    InnerCall,
    #[error("it uses its own address for more than to find the GOT")]
    Anchor,
    #[error("finding the GOT would add a return to code whose returns are hardened")]
    HardenedReturns,
    #[error("opaque code leads into it")]
    EnteredFromOpaque,
    #[error("opaque code must stay next to it")]
    Neighbour,
    #[error("it shares a frame with opaque code")]
    SharedFrame,
    #[error("an indirect jump that no jump table explains")]
    IndirectJump,
    #[error("a return or tail call that is not proved to go back to the caller")]
    Return,
    #[error("it uses its return address")]
    ReturnAddress,
    #[error("it calls code that may not return in the usual way")]
    Callee,
    #[error("unwind data that cannot be moved")]
    Unwind,
    #[error("an unknown personality routine")]
    Personality,
    #[error("an exception table that cannot be moved")]
    ExceptionTable,
    #[error("it is compiled with -fnon-call-exceptions")]
    NonCallExceptions,
    #[error("it is too complex to analyse")]
    TooComplex,
}
