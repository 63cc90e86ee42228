//! The holders that keep running between checks and between PRDs.
//!
//! Starting a holder takes longer than a small step. So a network without services is used again, as long as nothing is
//! left in it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bollard::models::ContainerCreateBody;
use futures_util::future::try_join_all;

use super::container::Container;
use crate::error::Unavailable;
use crate::sandbox::network::Link;
use crate::sandbox::runner::Engine;
use crate::sync::lock;

#[derive(Clone)]
pub(super) struct Holder {
    pub container_id: String,
    pub request: ContainerCreateBody,
    pub link: Arc<Link>,
}

#[derive(Clone, Default)]
pub(super) struct KeptHolders(Arc<Mutex<HashMap<usize, Holder>>>);

impl KeptHolders {
    pub fn keep(&self, slot: usize, holder: Holder) {
        lock(&self.0).insert(slot, holder);
    }

    /// The slot's network, if it is as a new one from `request` would be.
    pub async fn unused(&self, slot: usize, request: &ContainerCreateBody) -> Option<Arc<Link>> {
        let holder = lock(&self.0).get(&slot).filter(|holder| holder.request == *request).cloned()?;
        holder.link.tunnel.is_unused().await.then_some(holder.link)
    }

    pub async fn remove_all(&self, engine: &Engine) -> Result<(), Unavailable> {
        let holders = std::mem::take(&mut *lock(&self.0));
        let remove = async |holder: &Holder| Container::new(engine, holder.container_id.clone()).remove().await;
        try_join_all(holders.values().map(remove)).await.map(drop)
    }
}
