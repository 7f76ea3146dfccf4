<!-- The embedded engine shares a machine with the user's work, so its appetite is capped. -->
<clickhouse>
    <max_server_memory_usage>4000000000</max_server_memory_usage>
    <merges_mutations_memory_usage_soft_limit>400000000</merges_mutations_memory_usage_soft_limit>
    <mark_cache_size>67108864</mark_cache_size>
    <index_mark_cache_size>33554432</index_mark_cache_size>
    <columns_cache_size>0</columns_cache_size>
    <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
    <merge_tree>
        <!-- A merge compresses everything again. With this cap, a busy store merges a span once. -->
        <max_bytes_to_merge_at_max_space_in_pool>201326592</max_bytes_to_merge_at_max_space_in_pool>
        <parts_to_delay_insert>10000</parts_to_delay_insert>
        <parts_to_throw_insert>20000</parts_to_throw_insert>
    </merge_tree>
</clickhouse>
