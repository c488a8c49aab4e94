//! Safe wrappers for the C++ in `shim/`.
#![allow(unsafe_code, reason = "this is the edge to LLVM")]

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use inkwell::module::Module;
use inkwell::targets::TargetMachine;
use llvm_sys::prelude::LLVMModuleRef;
use llvm_sys::target_machine::LLVMTargetMachineRef;
use sotrim_cfg::Visibility;
use sotrim_lift::bitcode::{
    BitcodeKind, BitcodeSymbol, BitcodeUnit, LOCAL_MARK, Level, LlvmOptions, PRIVATE_MARK,
    SymbolState, Threshold,
};

use super::guard::Llvm;
use super::parts::PartQueue;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Text {
    start: *const u8,
    len: usize,
}

impl Text {
    pub fn new(bytes: &[u8]) -> Text {
        Text {
            start: bytes.as_ptr(),
            len: bytes.len(),
        }
    }

    /// # Safety
    /// The bytes must still be alive.
    unsafe fn to_vec(self) -> Vec<u8> {
        if self.len == 0 {
            Vec::new()
        } else {
            unsafe { std::slice::from_raw_parts(self.start, self.len) }.to_vec()
        }
    }

    /// # Safety
    /// The bytes must still be alive.
    pub unsafe fn to_line(self) -> String {
        String::from_utf8_lossy(&unsafe { self.to_vec() })
            .trim_end()
            .to_owned()
    }
}

#[repr(C)]
struct ShimSymbol {
    name: Text,
    section: Text,
    common_size: u64,
    common_align: u32,
    comdat: i32,
    undefined: bool,
    common: bool,
    weak: bool,
    hidden: bool,
    protected: bool,
    executable: bool,
    tls: bool,
    omittable: bool,
    used: bool,
}

#[repr(C)]
struct RawResolution {
    prevailing: bool,
    visible: bool,
    final_definition: bool,
    redefined: bool,
}

#[repr(C)]
struct RawOptions {
    alias_analyses: Text,
    sample_profile: Text,
    context_profile: Text,
    statistics: Text,
    remarks_file: Text,
    remarks_passes: Text,
    remarks_format: Text,
    pass_plugins: *const Text,
    pass_plugin_count: usize,
    remarks_threshold: i64,
    remarks_with_hotness: bool,
    makes_context_profile: bool,
    warns_of_mismatch: bool,
    whole_program_visibility: bool,
    lists_passes: bool,
}

/// The form that `job` gets points into `options`.
fn with_raw_options<T>(options: &LlvmOptions, job: impl FnOnce(&RawOptions) -> T) -> T {
    let path = |path: &PathBuf| Text::new(path.as_os_str().as_bytes());
    let plugins: Vec<Text> = options.pass_plugins.iter().map(path).collect();
    let optional = |file: &Option<PathBuf>| file.as_ref().map_or(Text::new(b""), path);
    let remarks = &options.remarks;
    job(&RawOptions {
        alias_analyses: Text::new(options.alias_analyses.as_bytes()),
        sample_profile: optional(&options.sample_profile),
        context_profile: optional(&options.context_profile),
        statistics: optional(&options.statistics),
        remarks_file: optional(&remarks.file),
        remarks_passes: Text::new(remarks.passes.as_bytes()),
        remarks_format: Text::new(remarks.format.as_bytes()),
        pass_plugins: plugins.as_ptr(),
        pass_plugin_count: plugins.len(),
        remarks_threshold: match remarks.threshold {
            Threshold::None => 0,
            Threshold::FromProfile => -1,
            Threshold::Count(count) => count.try_into().unwrap_or(i64::MAX),
        },
        remarks_with_hotness: remarks.with_hotness,
        makes_context_profile: options.makes_context_profile,
        warns_of_mismatch: !options.allows_profile_mismatch,
        // sotrim does not look for vtables without type information, so it goes on as if it had
        // found one.
        whole_program_visibility: options.whole_program_visibility && !options.validates_vtables,
        lists_passes: options.lists_passes,
    })
}

type OnModule = unsafe extern "C" fn(*mut c_void, LLVMModuleRef);
pub(super) type OnText = unsafe extern "C" fn(*mut c_void, Text);

unsafe extern "C" {
    fn sotrim_set_options(arguments: *const *const c_char, count: c_int) -> bool;
    fn sotrim_read(
        bytes: Text,
        sink: *mut c_void,
        on_triple: OnText,
        on_comdat: OnText,
        on_local: OnText,
        on_library: OnText,
        on_symbol: unsafe extern "C" fn(*mut c_void, &ShimSymbol),
    ) -> bool;
    fn sotrim_runtime_calls(triple: Text, sink: *mut c_void, on_name: OnText);
    fn sotrim_merger_new(options: &RawOptions) -> *mut c_void;
    fn sotrim_merger_add(
        merger: *mut c_void,
        name: Text,
        bytes: Text,
        all: *const RawResolution,
        count: usize,
    ) -> bool;
    fn sotrim_merger_note_thin(merger: *mut c_void, bytes: Text) -> bool;
    fn sotrim_merger_finish(merger: *mut c_void, job: OnModule, data: *mut c_void);
    fn sotrim_merger_free(merger: *mut c_void);
    fn sotrim_optimise(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        passes: Text,
        all: &RawOptions,
    ) -> bool;
    fn sotrim_split(
        module: LLVMModuleRef,
        count: c_uint,
        local_mark: Text,
        private_mark: Text,
        sink: *mut c_void,
        on_part: OnText,
    ) -> bool;
    fn sotrim_with_part(bytes: Text, job: OnModule, data: *mut c_void);
    fn sotrim_target_machine(module: LLVMModuleRef, level: u8) -> LLVMTargetMachineRef;
}

/// # Safety
/// The sink must be a `Vec<Vec<u8>>`.
unsafe extern "C" fn push_bytes(sink: *mut c_void, text: Text) {
    unsafe { (*sink.cast::<Vec<Vec<u8>>>()).push(text.to_vec()) }
}

#[derive(Default)]
pub struct BitcodeSymbols {
    pub triple: String,
    pub comdats: Vec<Vec<u8>>,
    pub symbols: Vec<BitcodeSymbol>,
    pub locals: Vec<Vec<u8>>,
    pub dependent_libraries: Vec<Vec<u8>>,
}

impl Llvm {
    /// Replaces all options set before. Of two that disagree, the later wins.
    pub fn set_options<'a>(&self, options: impl Iterator<Item = &'a str>) -> Option<()> {
        let words: Result<Vec<_>, _> = std::iter::once("-mllvm")
            .chain(options)
            .map(CString::new)
            .collect();
        let words = self.check(words)?;
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let count = self.check(c_int::try_from(pointers.len()))?;
        // SAFETY: there are `count` terminated strings, which LLVM copies.
        unsafe { sotrim_set_options(pointers.as_ptr(), count) }.then_some(())
    }

    pub fn read(&self, bytes: &[u8]) -> Option<BitcodeSymbols> {
        unsafe extern "C" fn triple(sink: *mut c_void, text: Text) {
            unsafe { (*sink.cast::<BitcodeSymbols>()).triple = text.to_line() }
        }
        unsafe extern "C" fn comdat(sink: *mut c_void, text: Text) {
            unsafe { (*sink.cast::<BitcodeSymbols>()).comdats.push(text.to_vec()) }
        }
        unsafe extern "C" fn local(sink: *mut c_void, text: Text) {
            unsafe { (*sink.cast::<BitcodeSymbols>()).locals.push(text.to_vec()) }
        }
        unsafe extern "C" fn library(sink: *mut c_void, text: Text) {
            unsafe {
                (*sink.cast::<BitcodeSymbols>())
                    .dependent_libraries
                    .push(text.to_vec())
            }
        }
        unsafe extern "C" fn symbol(sink: *mut c_void, raw: &ShimSymbol) {
            unsafe {
                (*sink.cast::<BitcodeSymbols>())
                    .symbols
                    .push(raw.to_symbol())
            }
        }
        let mut table = BitcodeSymbols::default();
        // SAFETY: the sink has the type that the callbacks expect, and they copy what they are
        // given.
        unsafe {
            sotrim_read(
                Text::new(bytes),
                (&raw mut table).cast(),
                triple,
                comdat,
                local,
                library,
                symbol,
            )
        }
        .then_some(table)
    }

    pub fn runtime_calls(&self, triple: &str) -> Vec<Vec<u8>> {
        let mut names: Vec<Vec<u8>> = Vec::new();
        // SAFETY: as in `read`.
        unsafe {
            sotrim_runtime_calls(
                Text::new(triple.as_bytes()),
                (&raw mut names).cast(),
                push_bytes,
            )
        };
        names
    }

    pub fn merger(&self, options: &LlvmOptions) -> Merger<'_> {
        // SAFETY: the options are copied, and `Merger` frees what the call returns.
        Merger {
            raw: with_raw_options(options, |raw| unsafe { sotrim_merger_new(raw) }),
            inputs: PhantomData,
        }
    }

    pub fn optimise(
        &self,
        module: &Module<'_>,
        machine: &TargetMachine,
        passes: &str,
        options: &LlvmOptions,
    ) -> Option<()> {
        let (module, machine, passes) = (
            module.as_mut_ptr(),
            machine.as_mut_ptr(),
            Text::new(passes.as_bytes()),
        );
        // SAFETY: all four are alive, and LLVM keeps none of them.
        with_raw_options(options, |raw| unsafe {
            sotrim_optimise(module, machine, passes, raw)
        })
        .then_some(())
    }

    /// Queues the bitcode of `count` modules that together are this one. Returns false if the
    /// module must stay whole, which is no error.
    pub fn split(&self, module: &Module<'_>, count: c_uint, queue: &mut PartQueue) -> bool {
        unsafe extern "C" fn push(sink: *mut c_void, text: Text) {
            unsafe { (*sink.cast::<PartQueue>()).push(text.to_vec()) }
        }
        let (local, private) = (Text::new(LOCAL_MARK), Text::new(PRIVATE_MARK));
        // SAFETY: as in `read`, and the module is alive.
        unsafe {
            sotrim_split(
                module.as_mut_ptr(),
                count,
                local,
                private,
                std::ptr::from_mut(queue).cast(),
                push,
            )
        }
    }

    /// Runs `job` on the module of a part, in a context of its own.
    pub fn with_part<T>(
        &self,
        bitcode: &[u8],
        job: impl Fn(&Module<'_>) -> Option<T>,
    ) -> Option<T> {
        // SAFETY: the bytes outlive the call, which keeps neither the callback nor its data.
        borrow_module(
            |call, data| unsafe { sotrim_with_part(Text::new(bitcode), call, data) },
            job,
        )
    }

    pub fn target_machine(&self, module: &Module<'_>, level: Level) -> Option<TargetMachine> {
        // SAFETY: the module is alive, and a result that is not null is a new machine that nothing
        // else owns.
        unsafe {
            let raw = sotrim_target_machine(module.as_mut_ptr(), level as u8);
            (!raw.is_null()).then(|| TargetMachine::new(raw))
        }
    }
}

/// Runs `job` on the module that `lend` passes to its callback, along with the pointer that it is
/// given.
fn borrow_module<T>(
    lend: impl FnOnce(OnModule, *mut c_void),
    mut job: impl FnMut(&Module<'_>) -> Option<T>,
) -> Option<T> {
    unsafe extern "C" fn call(data: *mut c_void, module: LLVMModuleRef) {
        // SAFETY: the pointer is the one below, and the module, which is only lent, is not freed.
        unsafe {
            (*data.cast::<&mut dyn FnMut(&Module<'_>)>())(&ManuallyDrop::new(Module::new(module)))
        }
    }
    let mut result = None;
    let mut keep: &mut dyn FnMut(&Module<'_>) = &mut |module| result = job(module);
    lend(call, (&raw mut keep).cast());
    result
}

impl ShimSymbol {
    /// # Safety
    /// The names must still be alive.
    unsafe fn to_symbol(&self) -> BitcodeSymbol {
        BitcodeSymbol {
            name: unsafe { self.name.to_vec() },
            section: unsafe { self.section.to_vec() },
            state: match self {
                ShimSymbol {
                    undefined: true, ..
                } => SymbolState::Undefined,
                ShimSymbol { common: true, .. } => SymbolState::Common {
                    size: self.common_size,
                    align: self.common_align,
                },
                _ => SymbolState::Defined,
            },
            visibility: match self {
                ShimSymbol { hidden: true, .. } => Visibility::Hidden,
                ShimSymbol {
                    protected: true, ..
                } => Visibility::Protected,
                _ => Visibility::Default,
            },
            kind: match self {
                ShimSymbol { tls: true, .. } => BitcodeKind::Tls,
                ShimSymbol {
                    executable: true, ..
                } => BitcodeKind::Function,
                _ => BitcodeKind::Data,
            },
            weak: self.weak,
            comdat: usize::try_from(self.comdat).ok(),
            omittable: self.omittable,
            used: self.used,
        }
    }
}

/// Joins modules by the rules of LLVM's LTO, and makes internal what nothing outside them needs.
pub struct Merger<'a> {
    raw: *mut c_void,
    inputs: PhantomData<&'a mut &'a [u8]>,
}

impl<'a> Merger<'a> {
    pub fn add(&mut self, unit: &BitcodeUnit<'a>) -> Option<()> {
        let convert = |resolution: &sotrim_lift::bitcode::SymbolResolution| RawResolution {
            prevailing: resolution.prevailing,
            visible: resolution.is_visible(),
            final_definition: resolution.final_definition,
            redefined: resolution.redefined,
        };
        let all: Vec<_> = unit.resolutions.iter().map(convert).collect();
        let (name, bytes) = (Text::new(unit.name.as_bytes()), Text::new(unit.bytes));
        // SAFETY: the name and the bytes, which LLVM keeps, outlive the merger.
        unsafe { sotrim_merger_add(self.raw, name, bytes, all.as_ptr(), all.len()) }.then_some(())
    }

    /// Whether any of the units, which are yet to be added, was compiled for ThinLTO.
    pub fn note_thin(&mut self, units: &[BitcodeUnit<'_>]) -> bool {
        // SAFETY: the merger is alive, and the bytes are read only during the call.
        units
            .iter()
            .any(|unit| unsafe { sotrim_merger_note_thin(self.raw, Text::new(unit.bytes)) })
    }

    /// Lends `then` the merged module.
    pub fn finish<T>(self, then: impl FnMut(&Module<'_>) -> Option<T>) -> Option<T> {
        // SAFETY: the merger is alive, and uses the callback and its data only during this call.
        borrow_module(
            |call, data| unsafe { sotrim_merger_finish(self.raw, call, data) },
            then,
        )
    }
}

impl Drop for Merger<'_> {
    fn drop(&mut self) {
        // SAFETY: it came from `sotrim_merger_new`, and is freed once.
        unsafe { sotrim_merger_free(self.raw) }
    }
}
