//! Safe wrappers for the C++ of sotrim's own [steps](super::steps).
#![allow(unsafe_code, reason = "this is the edge to LLVM")]

use std::ffi::{c_uint, c_void};

use inkwell::module::Module;
use inkwell::targets::TargetMachine;
use llvm_sys::prelude::LLVMModuleRef;
use llvm_sys::target_machine::LLVMTargetMachineRef;

use super::guard::{self, Llvm};
use super::homes::{Call, Function, MOST_SLOTS, Slot, Source, Value};
use super::shim::Text;

const NONE: u32 = u32::MAX;

#[repr(C)]
struct List<T> {
    start: *const T,
    len: usize,
}

impl<T> List<T> {
    /// # Safety
    /// The items must still be alive.
    unsafe fn items(&self) -> &[T] {
        if self.len == 0 {
            return &[];
        }
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

#[repr(C)]
struct CallShape {
    callee: u32,
    arguments: [u32; MOST_SLOTS],
    is_tail: bool,
}

#[repr(C)]
struct ValueShape {
    slot: u32,
    is_result: bool,
    starts_variable: bool,
    lives_across: List<u32>,
}

#[repr(C)]
struct FunctionShape {
    movable: u8,
    has_unseen_callers: bool,
    calls: List<CallShape>,
    values: List<ValueShape>,
}

type Job = unsafe extern "C" fn(data: *mut c_void, number: c_uint);

unsafe extern "C" {
    fn sotrim_inline_by_size(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        always: bool,
        threads: usize,
        run: unsafe extern "C" fn(usize, c_uint, Job, *mut c_void) -> bool,
    );
    fn sotrim_describe_calls(
        module: LLVMModuleRef,
        sink: *mut c_void,
        on_function: unsafe extern "C" fn(*mut c_void, &FunctionShape),
    );
    fn sotrim_give_homes(module: LLVMModuleRef, attributes: *const Text);
    fn sotrim_merge_functions(module: LLVMModuleRef, always: bool, checks_branches: bool);
    fn sotrim_repack_tables(module: LLVMModuleRef, always: bool);
    fn sotrim_use_frame_pointers(module: LLVMModuleRef);
}

impl Llvm {
    pub fn inline_by_size(
        &self,
        module: &Module<'_>,
        machine: &TargetMachine,
        always: bool,
        threads: usize,
    ) {
        unsafe extern "C" fn run(
            threads: usize,
            count: c_uint,
            job: Job,
            data: *mut c_void,
        ) -> bool {
            let data = data.expose_provenance();
            // SAFETY: the shim's jobs write to separate parts of the data, which outlives them.
            guard::run_each(threads, count, |number| unsafe {
                job(std::ptr::with_exposed_provenance_mut(data), number)
            })
        }
        // SAFETY: the module and the machine are alive, and LLVM keeps neither.
        unsafe {
            sotrim_inline_by_size(
                module.as_mut_ptr(),
                machine.as_mut_ptr(),
                always,
                threads,
                run,
            )
        }
    }

    pub fn merge_functions(&self, module: &Module<'_>, always: bool, checks_branches: bool) {
        // SAFETY: the module is alive.
        unsafe { sotrim_merge_functions(module.as_mut_ptr(), always, checks_branches) }
    }

    pub fn repack_tables(&self, module: &Module<'_>, always: bool) {
        // SAFETY: the module is alive.
        unsafe { sotrim_repack_tables(module.as_mut_ptr(), always) }
    }

    pub fn use_frame_pointers(&self, module: &Module<'_>) {
        // SAFETY: the module is alive.
        unsafe { sotrim_use_frame_pointers(module.as_mut_ptr()) }
    }

    /// The functions that the module defines, in order.
    pub fn describe_calls(&self, module: &Module<'_>) -> Vec<Function> {
        unsafe extern "C" fn push(sink: *mut c_void, shape: &FunctionShape) {
            unsafe { (*sink.cast::<Vec<Function>>()).push(shape.to_function()) }
        }
        let mut functions: Vec<Function> = Vec::new();
        // SAFETY: the module is alive, and the sink has the type that the callback expects, which
        // copies what it is given.
        unsafe { sotrim_describe_calls(module.as_mut_ptr(), (&raw mut functions).cast(), push) };
        functions
    }

    /// Takes an attribute for each function that [`Llvm::describe_calls`] gave.
    pub fn give_homes(&self, module: &Module<'_>, attributes: &[String]) {
        let attributes: Vec<_> = attributes
            .iter()
            .map(|it| Text::new(it.as_bytes()))
            .collect();
        // SAFETY: there is a text for each definition, which LLVM copies.
        unsafe { sotrim_give_homes(module.as_mut_ptr(), attributes.as_ptr()) }
    }
}

fn number(raw: u32) -> Option<usize> {
    (raw != NONE).then_some(raw as usize)
}

impl FunctionShape {
    /// # Safety
    /// The lists must still be alive.
    unsafe fn to_function(&self) -> Function {
        let call = |shape: &CallShape| Call {
            callee: number(shape.callee),
            arguments: shape.arguments.map(number),
            is_tail: shape.is_tail,
        };
        let value = |shape: &ValueShape| Value {
            source: match Slot::try_from(shape.slot) {
                Ok(slot) => Source::Parameter(slot),
                Err(_) if shape.is_result => Source::Result,
                Err(_) => Source::Computed,
            },
            starts_variable: shape.starts_variable,
            lives_across: unsafe { shape.lives_across.items() }.to_vec(),
        };
        let slots = 0..MOST_SLOTS as Slot;
        Function {
            has_unseen_callers: self.has_unseen_callers,
            movable: slots.filter(|slot| self.movable >> slot & 1 == 1).collect(),
            calls: unsafe { self.calls.items() }.iter().map(call).collect(),
            values: unsafe { self.values.items() }.iter().map(value).collect(),
        }
    }
}
