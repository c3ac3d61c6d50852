//! The rules for a buffer that both the host and a device may use.
//!
//! The interpreter keeps one copy of the contents, and objects wherever two would differ.

use super::races::Races;
use super::{FaultKind, Stop};

/// The places of the two sides in [`Mirror::used`].
const HOST: usize = 0;
const DEVICE: usize = 1;

#[derive(Clone, Copy, Default)]
pub(super) struct Mirror {
    is_only_on_device: bool,
    host_may_read: bool,
    host_may_write: bool,
    /// For the host and then for the device, the times of a read and of a write.
    used: [[u64; 2]; 2],
}

impl Mirror {
    pub fn new(is_only_on_device: bool) -> Mirror {
        Mirror {
            is_only_on_device,
            ..Mirror::default()
        }
    }

    pub fn give_to_host(&mut self, name: &str, writes: bool) -> Result<(), Stop> {
        if self.is_only_on_device {
            return Err(misplaced(name, "is only on the device"));
        }
        self.host_may_read = true;
        self.host_may_write |= writes;
        Ok(())
    }

    pub fn use_on_host(&mut self, name: &str, writes: bool, races: &Races) -> Result<(), Stop> {
        match writes {
            _ if self.is_only_on_device => Err(misplaced(name, "is only on the device")),
            false if !self.host_may_read => Err(misplaced(name, "is read while it may be stale")),
            true if !self.host_may_write => {
                Err(misplaced(name, "is written unknown to the device"))
            }
            _ => self.note(name, HOST, writes, races),
        }
    }

    pub fn use_on_device(&mut self, name: &str, writes: bool, races: &Races) -> Result<(), Stop> {
        self.host_may_write = false;
        self.host_may_read &= !writes;
        self.note(name, DEVICE, writes, races)
    }

    /// Copies are of whole buffers, so two tasks cannot share one from opposite sides.
    fn note(&mut self, name: &str, side: usize, writes: bool, races: &Races) -> Result<(), Stop> {
        let [read, written] = self.used[1 - side];
        if races.is_concurrent(written) || writes && races.is_concurrent(read) {
            let message = format!("one task uses {name} on the host, and another on the device");
            return Err(Stop::fault(FaultKind::Race, message));
        }
        let own = &mut self.used[side][usize::from(writes)];
        if !races.is_concurrent(*own) {
            *own = races.now();
        }
        Ok(())
    }
}

pub(super) fn misplaced(name: &str, how: &str) -> Stop {
    Stop::fault(FaultKind::Misplaced, format!("the host's {name} {how}"))
}
