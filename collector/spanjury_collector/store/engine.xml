<!-- The embedded engine shares a machine with the user's work, so its appetite is capped. -->
<clickhouse>
    <max_server_memory_usage>4000000000</max_server_memory_usage>
    <!-- Or the memory of every other process in a container would count against the cap. -->
    <memory_worker_use_cgroup>0</memory_worker_use_cgroup>
    <memory_worker_purge_dirty_pages_threshold_ratio>0.08</memory_worker_purge_dirty_pages_threshold_ratio>
    <merges_mutations_memory_usage_soft_limit>400000000</merges_mutations_memory_usage_soft_limit>
    <mark_cache_size>67108864</mark_cache_size>
    <index_mark_cache_size>33554432</index_mark_cache_size>
    <columns_cache_size>0</columns_cache_size>
    <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
    <!-- A deletion rewrites a few parts at a time, and by default pauses up to 1 s between. -->
    <background_processing_pool_task_sleep_seconds_when_no_work_random_part>0.02</background_processing_pool_task_sleep_seconds_when_no_work_random_part>
    <global_profiler_real_time_period_ns>0</global_profiler_real_time_period_ns>
    <global_profiler_cpu_time_period_ns>0</global_profiler_cpu_time_period_ns>
    <total_memory_profiler_step>0</total_memory_profiler_step>
    <!-- chDB's name for the store's folder. Its trial write would keep a full disk from being read. -->
    <storage_configuration>
        <disks>
            <__chdb_disk_1>
                <path from_env="SPANJURY_STORE_DISK"/>
                <skip_access_check>true</skip_access_check>
            </__chdb_disk_1>
        </disks>
    </storage_configuration>
    <merge_tree>
        <!-- A merge compresses everything again. With these, a busy store merges a span once. -->
        <merge_selector_small_parts_min_count>24</merge_selector_small_parts_min_count>
        <merge_max_block_size>1024</merge_max_block_size>
        <merge_selector_base>10</merge_selector_base>
        <max_bytes_to_merge_at_max_space_in_pool>83886080</max_bytes_to_merge_at_max_space_in_pool>
        <parts_to_delay_insert>10000</parts_to_delay_insert>
        <parts_to_throw_insert>20000</parts_to_throw_insert>
        <!-- Merged parts are synced, so the parts that they replace can go at once. -->
        <old_parts_lifetime>0</old_parts_lifetime>
        <cleanup_delay_period>1</cleanup_delay_period>
        <cleanup_delay_period_random_add>0</cleanup_delay_period_random_add>
        <max_cleanup_delay_period>2</max_cleanup_delay_period>
    </merge_tree>
</clickhouse>
