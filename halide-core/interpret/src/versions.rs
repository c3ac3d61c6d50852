//! The evaluator's local arrays. Writing an item leaves the old array as it was, yet copies nothing.
//!
//! Of all the versions of an array, one holds the items, and each other is one change away from a neighbour.
//! To read a version, the changes on the way to it are turned round, so that it holds the items. A loop that
//! always uses the newest never has to do that.

use super::Value;

enum Version {
    Items(Vec<Value>),
    Change {
        from: usize,
        place: usize,
        value: Value,
    },
}

#[derive(Default)]
pub(super) struct Arrays(Vec<Version>);

impl Arrays {
    pub fn add(&mut self, items: Vec<Value>) -> Value {
        self.0.push(Version::Items(items));
        Value::from(self.0.len() as i64 - 1)
    }

    pub fn item(&mut self, array: Value, place: Value) -> Option<Value> {
        self.items(array.as_index() as usize)
            .get(place.as_index() as usize)
            .copied()
    }

    pub fn with_item(&mut self, array: Value, place: Value, value: Value) -> Option<Value> {
        self.item(array, place)?;
        let (from, place) = (array.as_index() as usize, place.as_index() as usize);
        self.0.push(Version::Change { from, place, value });
        Some(Value::from(self.0.len() as i64 - 1))
    }

    fn items(&mut self, wanted: usize) -> &[Value] {
        let mut path = vec![wanted];
        while let Version::Change { from, .. } = self.0[path[path.len() - 1]] {
            path.push(from);
        }
        for pair in path.windows(2).rev() {
            let (version, holder) = (pair[0], pair[1]);
            let held = std::mem::replace(&mut self.0[holder], Version::Items(Vec::new()));
            if let (Version::Items(mut items), Version::Change { place, value, .. }) =
                (held, &self.0[version])
            {
                let (place, value) = (*place, std::mem::replace(&mut items[*place], *value));
                self.0[holder] = Version::Change {
                    from: version,
                    place,
                    value,
                };
                self.0[version] = Version::Items(items);
            }
        }
        match &self.0[wanted] {
            Version::Items(items) => items,
            Version::Change { .. } => unreachable!("the items have just been moved here"),
        }
    }
}
