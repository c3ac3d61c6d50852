//! Memory between two pages that cannot be touched.

use std::ptr;

/// Whole pages of zeros, which take up room only once they are written.
pub struct GuardedMemory {
    start: *mut u8,
    length: usize,
    page: usize,
}

impl GuardedMemory {
    /// At least so many bytes.
    pub fn new(bytes: usize) -> GuardedMemory {
        // SAFETY: It only asks a question.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let length = bytes.next_multiple_of(page);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: The mapping is new, and all but its first and last page are opened.
        let start = unsafe {
            let whole = libc::mmap(
                ptr::null_mut(),
                length + 2 * page,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            assert_ne!(whole, libc::MAP_FAILED, "{bytes} bytes cannot be mapped");
            let start = whole.byte_add(page);
            assert_eq!(
                libc::mprotect(start, length, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            start.cast()
        };
        GuardedMemory {
            start,
            length,
            page,
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: These pages are readable, writable and ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for GuardedMemory {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `new` made, and nothing borrows it any longer.
        unsafe {
            libc::munmap(
                self.start.sub(self.page).cast(),
                self.length + 2 * self.page,
            )
        };
    }
}
