//! A client for the gRPC services of Ray's GCS. It takes a method and a request, and returns the reply.

use std::time::Duration;

use headcount_core::{config::ray, ports::Unknown};
use prost::Message;
use tonic::{
    Code,
    client::Grpc,
    metadata::AsciiMetadataValue,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::wire::{ClusterState, KvGet, KvReply, StateReply};
use crate::shell::Shell;

const TIMEOUT: Duration = Duration::from_secs(15);
/// The whole cluster's state comes in one reply, which can exceed gRPC's default limit of 4 MiB.
const MAX_REPLY_BYTES: usize = 512 << 20;

/// A connection to one head.
pub(super) struct Gcs {
    channel: Channel,
    /// The header that carries Ray's token, if the agent has one.
    authorization: Option<AsciiMetadataValue>,
}

impl Gcs {
    /// Makes the client, which connects on its first call. It looks for the token where Ray's own
    /// tools do.
    pub(super) fn new(address: &str, shell: &Shell) -> Result<Self, Unknown> {
        let endpoint = Endpoint::from_shared(format!("http://{}", ray::with_port(address)));
        let endpoint =
            endpoint.map_err(|error| Unknown::because("reading Ray's address", &error))?;
        let token = shell
            .variable("RAY_AUTH_TOKEN")
            .or_else(|| shell.read_file("RAY_AUTH_TOKEN_PATH", ".ray/auth_token"));
        let authorization =
            token.map(|token| format!("Bearer {}", token.trim()).parse()).transpose();
        Ok(Self {
            channel: endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect_lazy(),
            authorization: authorization
                .map_err(|_| Unknown("Ray's token is not one line of text".into()))?,
        })
    }

    /// Calls one gRPC method of the GCS, given by its full path.
    pub(super) async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        body: impl Message + 'static,
    ) -> Result<Reply, Unknown> {
        let mut request = tonic::Request::new(body);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready().await.map_err(|error| Unknown::because("reaching Ray", &error))?;
        let path = method.try_into().expect("it is a path");
        match grpc.unary(request, path, ProstCodec::default()).await {
            Ok(reply) => Ok(reply.into_inner()),
            Err(status) if status.code() == Code::Unauthenticated => Err(Unknown(
                "Ray wants its token; give the agent RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or \
                 ~/.ray/auth_token"
                    .into(),
            )),
            Err(status) => Err(Unknown(format!("calling Ray: {}", status.message()))),
        }
    }

    /// Fetches the cluster's nodes and its pending demand.
    ///
    /// The request is always empty. It could name the last version of the state that we saw, but
    /// after a restart of the head that version would be ahead of its own, which crashes the GCS.
    pub(super) async fn state(&self) -> Result<ClusterState, Unknown> {
        let reply: StateReply = self
            .call("/ray.rpc.autoscaler.AutoscalerStateService/GetClusterResourceState", ())
            .await?;
        reply.state.ok_or_else(|| Unknown("Ray's reply holds no state".into()))
    }

    /// Reads one value from the GCS's key-value store. It is empty if there is no such key.
    pub(super) async fn stored(&self, namespace: &str, key: &str) -> Result<Vec<u8>, Unknown> {
        let key = KvGet { key: key.into(), namespace: namespace.into() };
        let reply: KvReply = self.call("/ray.rpc.InternalKVGcsService/InternalKVGet", key).await?;
        Ok(reply.value)
    }
}
