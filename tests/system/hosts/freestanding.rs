#![no_std]
#![no_main]

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use halide_rt::prelude::*;

#[pipeline]
fn halve(input: In<u8, 2>) -> Out<u8, 2> {
    let rows = |x, y| (input(x, y) as f32 + input(x + 1, y) as f32) * 0.25;
    let both = |x, y| (rows(x, y) + rows(x, y + 1)).floor() as u8;
    #[schedule]
    {
        both.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16);
        rows.compute_at(both, yo).vectorize(x, 8);
    }
    both
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let input = Buffer::from_fn([65, 33], |[x, y]| (x + y) as u8);
    let mut output = Buffer::new([64, 32]);
    match halve(&input, &mut output) {
        Ok(()) => output[[30, 11]].into(),
        Err(_) => 1,
    }
}

// The rest stands in for the system's libraries.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

struct Bump;

#[global_allocator]
static BUMP: Bump = Bump;

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        static mut MEMORY: [u8; 1 << 24] = [0; 1 << 24];
        static USED: AtomicUsize = AtomicUsize::new(0);
        let used = USED.fetch_add(layout.size() + layout.align(), Relaxed);
        let start = (&raw mut MEMORY).cast::<u8>().wrapping_add(used);
        start.wrapping_add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[unsafe(export_name = "memcpy")]
unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    unsafe { memmove(to, from, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    let mut done = 0;
    while done < bytes {
        let place = if to.addr() < from.addr() { done } else { bytes - 1 - done };
        unsafe { *to.add(place) = *from.add(place) };
        done += 1;
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, value: i32, mut bytes: usize) -> *mut u8 {
    while bytes > 0 {
        bytes -= 1;
        unsafe { *to.add(bytes) = value as u8 };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, bytes: usize) -> i32 {
    let difference = |place| unsafe { i32::from(*left.add(place)) - i32::from(*right.add(place)) };
    (0..bytes).map(difference).find(|&by| by != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bzero(to: *mut u8, bytes: usize) {
    unsafe { memset(to, 0, bytes) };
}

#[unsafe(no_mangle)]
static _fltused: i32 = 0;

/// Windows wants each new page of a stack touched in turn, and Wine does not.
#[cfg(windows)]
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn __chkstk() {
    core::arch::naked_asm!("ret")
}

/// Rust's own code names these, and this program never reaches them.
macro_rules! unreached {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            unreachable!()
        }
    )*};
}

unreached!(strlen fmodf rust_eh_personality _Unwind_Resume __CxxFrameHandler3);
