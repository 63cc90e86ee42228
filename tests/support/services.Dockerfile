# PostgreSQL and Redis for the tests. Like the official images, it starts as root and then changes its user.
# It is also the workers' image in those tests, so it has what a scripted agent and the relay need.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-confold postgresql redis-server git jq \
        $(command -v node >/dev/null || echo nodejs) \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin/
COPY start-service.sh /usr/local/bin/
ENTRYPOINT ["sh", "/usr/local/bin/start-service.sh"]
CMD ["redis"]
