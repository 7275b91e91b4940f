//! JSON objects whose keys are the names of tensors.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fmt::{self, Display};

use anyhow::{Result, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

/// A plain map would drop all but the last entry of a repeated key.
pub struct Keyed<K, V> {
    entries: BTreeMap<K, V>,
    repeated: Option<K>,
}

impl<K: Display, V> Keyed<K, V> {
    /// The entries, unless two had one key.
    pub fn distinct(self) -> Result<BTreeMap<K, V>> {
        match self.repeated {
            Some(key) => bail!("it lists {key} twice"),
            None => Ok(self.entries),
        }
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Keyed<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self { entries: BTreeMap::new(), repeated: None })
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Visitor<'de> for Keyed<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            match self.entries.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(value),
                Entry::Occupied(entry) => self.repeated = Some(entry.remove_entry().0),
            }
        }
        Ok(self)
    }
}
