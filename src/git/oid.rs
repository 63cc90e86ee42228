//! The name of a commit, tree or blob.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Oid(pub(super) git2::Oid);

impl Oid {
    pub fn short(self) -> String {
        self.to_string()[..8].to_owned()
    }
}

impl FromStr for Oid {
    type Err = git2::Error;

    fn from_str(hex: &str) -> Result<Self, git2::Error> {
        let hex = hex.trim();
        // libgit2 would accept a shorter id, and fill it up with zeros.
        if hex.len() != 40 {
            return Err(git2::Error::from_str("not an object id"));
        }
        hex.parse().map(Self)
    }
}

impl TryFrom<String> for Oid {
    type Error = git2::Error;

    fn try_from(hex: String) -> Result<Self, git2::Error> {
        hex.parse()
    }
}

impl From<Oid> for String {
    fn from(id: Oid) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
