//! Kubernetes objects, cut down to the fields that placement depends on.
//!
//! These types are also the snapshot's allow-list: a field that is not declared here is never
//! read, so it can't be written to a snapshot.

/// Declares structs whose fields are all optional, as the API's are: `null` and a missing field
/// both read as the default, and a default is not written.
macro_rules! shapes {
    ($($(#[$doc:meta])* struct $name:ident {
        $($(#[$attribute:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(deserialize_with = "super::Field::read")]
            #[serde(skip_serializing_if = "super::is_default")]
            pub $field: $type,
        )*}

        impl super::Field for $name {}
    )*};
}

mod container;
mod kinds;
mod meta;
mod pod;

mod webhook;

pub use crate::cluster::quantity::{Count, Quantity};
pub use crate::cluster::selector::Operator;
pub use container::*;
pub use kinds::*;
pub use meta::*;
pub use pod::*;
pub use webhook::*;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// A field that reads `null` as Kubernetes does: as the default, in a list too.
trait Field: Default + DeserializeOwned {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(from)?.unwrap_or_default())
    }
}

impl<T: Default + DeserializeOwned> Field for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let items = Option::<Vec<Option<T>>>::deserialize(from)?;
        Ok(items.unwrap_or_default().into_iter().map(Option::unwrap_or_default).collect())
    }
}

impl<T: DeserializeOwned> Field for Option<T> {}

macro_rules! plain_fields {
    ($($type:ty),*) => {$(impl Field for $type {})*};
}

plain_fields!(bool, u16, u32, i32, String, Text, Labels, Annotations, Resources, Headless);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
