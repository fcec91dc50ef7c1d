//! A place in a resource's history.

use std::fmt;

/// A resourceVersion. Kubernetes promises decimal numbers of up to 128 bits, comparable within one resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(u128);

/// How far the cluster had come, as the instance's Lease shows it. Only a restore from backup lowers the version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LeaseMark {
    pub uid: String,
    pub version: Position,
}

impl Position {
    pub const fn new(version: u128) -> Self {
        Self(version)
    }

    pub const fn get(self) -> u128 {
        self.0
    }

    #[inline]
    pub fn parse(resource_version: &[u8]) -> Option<Self> {
        let add_digit = |value: u64, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'));
        match resource_version.len() {
            // So many digits always fit 64 bits, and so need no check for overflow.
            1..=19 => resource_version.iter().try_fold(0, add_digit).map(u128::from),
            _ => str::from_utf8(resource_version).ok()?.parse().ok(),
        }
        .map(Self)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
