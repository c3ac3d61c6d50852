//! The host's side: mirrors, their aliases, tasks that use them, and failures.

use crate::cases::first_difference;
use crate::harness::{Case, check_launches, devices, entry, load, module, run};
use crate::launches::Draft;
use halide_core::ir::{Scalar::*, *};
use halide_llvm::Entry;
use halide_rt::Device;
use halide_rt::runtime::DeviceProbe;
use std::ffi::CString;
use std::process::Command;

const LENGTH: i64 = 64;

/// `to = 3 * from + 1`, on the device.
fn step(case: &mut Case, from: Buffer, to: Buffer) -> Stmt {
    let draft = Draft::new(LENGTH as u32);
    let value = Expr::load(from, draft.thread) * 3 + 1;
    let body = vec![Stmt::store(to, draft.thread, value)];
    draft.launch(case, 1, body)
}

fn allocate(buffer: Buffer, memory: Memory, alias: Option<(Expr, Buffer)>, body: Block) -> Stmt {
    Stmt::Allocate(Allocation {
        buffer,
        extents: vec![Expr::index(LENGTH)],
        memory,
        alias,
        body,
    })
}

/// Data goes to the device, back to the host's tasks, and there again.
fn round_trip(is_aliased: bool) -> Case {
    let mut case = Case::new("round_trip");
    let [input, out] = [false, true].map(|it| case.random_buffer(I32, LENGTH as usize, it));
    let alias = Some((case.scalar(Bool, is_aliased.into()), out));
    let [first, second, third] = ["first", "second", "third"].map(|it| Buffer::fresh(it, I32));
    let use_on_host = |buffer, writes| Stmt::UseOnHost { buffer, writes };

    let at = Var::index("at");
    let doubled = Stmt::store(second, at.expr(), Expr::load(second, at.expr()) * 2);
    let tasks = Loop {
        kind: LoopKind::Parallel,
        ..Loop::serial(
            at,
            Expr::index(LENGTH),
            vec![use_on_host(second, true), doubled],
        )
    };
    let closure = halide_core::ir::closure_of(&tasks);
    let last = vec![step(&mut case, second, third), use_on_host(third, false)];
    let inner = vec![
        step(&mut case, input, first),
        step(&mut case, first, second),
        Stmt::Free(first),
        Stmt::Parallel(tasks, closure),
        allocate(third, Memory::Mirrored, alias, last),
    ];
    let outer = vec![allocate(first, Memory::Device, None, inner)];
    let mut body = vec![allocate(second, Memory::Mirrored, None, outer)];
    if !is_aliased {
        body.push(step(&mut case, input, out));
    }
    case.with_body(body)
}

#[test]
fn mirrors_are_shared_by_aliases_and_tasks() {
    check_launches(round_trip(true));
    check_launches(round_trip(false));
}

/// Makes each call of the driver fail in turn, until there is none left.
fn fails_cleanly(case: &Case, entry: Entry) {
    let watch = DeviceProbe::default().watch(&Device::current().unwrap());
    for calls in 0.. {
        watch.fail_after(calls);
        let outcome = watch.device.scope(|| run(case, entry));
        assert_eq!(watch.bytes_in_use(), 0, "after {calls} calls");
        if let Ok(found) = outcome {
            assert!(calls > 5);
            assert_eq!(first_difference(&case.interpret().unwrap(), &found), None);
            return;
        }
    }
}

#[test]
fn a_failure_frees_every_mirror() {
    let case = round_trip(false);
    fails_cleanly(&case, entry(&load(&case), &case));
}

#[test]
fn portable_c_launches_kernels_too() {
    let (case, devices) = (round_trip(true), devices());
    let code = |function: &Function| devices.code(function).map_err(|error| error.to_string());
    let source = halide_c::c_source_with(&module(&case), code).unwrap();
    let [file, library] = ["c", "so"].map(|end| {
        let name = format!("round_trip_{}.{end}", std::process::id());
        std::env::temp_dir().join(name)
    });
    std::fs::write(&file, source).unwrap();
    let flags = [
        "-std=c11",
        "-pedantic",
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        "-o",
    ];
    let compiled = Command::new("cc")
        .args(flags)
        .args([&library, &file])
        .status();
    assert!(compiled.unwrap().success());
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library is the one just built, it stays loaded, and the symbol is its entry.
    let entry = unsafe {
        let symbol = libc::dlsym(
            libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
            c"round_trip".as_ptr(),
        );
        std::mem::transmute::<*mut libc::c_void, Option<Entry>>(symbol).unwrap()
    };
    for path in [file, library] {
        std::fs::remove_file(path).unwrap();
    }
    fails_cleanly(&case, entry);
}
