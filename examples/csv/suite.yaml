# An invented bike-share scheme, as three CSV files. From the repository's root:
#   harness compare examples/csv -m reference
name: bike-share
tables:
  trips: trips.csv
  riders: riders.csv
  stations: stations.csv
facts: A trip's station is where it started. A trip without a fare was free.
tasks:
  - id: long-trips
    kind: filter
    question: How many trips lasted more than 45 minutes?
    sql: SELECT count(*) FROM trips WHERE minutes > 45
    plan: |
      long = filter_rows(table="trips", column="minutes", op=">", value=45)
      long["row_count"]
  - id: free-trips
    kind: filter
    question: How many trips were free?
    sql: SELECT count(*) FROM trips WHERE fare IS NULL
    plan: |
      free = filter_rows(table="trips", column="fare", op="=", value=None)
      free["row_count"]
  - id: postal-code
    kind: filter
    question: What is the zip code of the station Mill Square?
    sql: SELECT zip FROM stations WHERE station = 'Mill Square'
    plan: |
      found = filter_rows(table="stations", column="station", op="=", value="Mill Square")
      page = read_rows(table=found["table"], columns=["zip"])
      page["rows"][0]["zip"]
  - id: may-fares
    kind: sum
    question: What is the total of the fares in May 2025?
    sql: SELECT round(sum(fare), 2) FROM trips WHERE day LIKE '2025-05-%'
    plan: |
      may = filter_rows(table="trips", column="day", op="starts_with", value="2025-05")
      total = sum_column(table=may["table"], column="fare")
      total
  - id: district-minutes
    kind: join
    question: How many minutes were ridden on trips that started in the Waterfront district?
    sql: SELECT sum(minutes) FROM trips JOIN stations USING (station_id) WHERE district = 'Waterfront'
    plan: |
      local = filter_rows(table="stations", column="district", op="=", value="Waterfront")
      started = join_tables(left="trips", right=local["table"], on="station_id")
      total = sum_column(table=started["table"], column="minutes")
      total
  - id: annual-electric
    kind: join
    question: How many trips on an electric bike were made by riders with an annual membership?
    sql: SELECT count(*) FROM trips JOIN riders USING (rider_id) WHERE bike = 'electric' AND membership = 'annual'
    plan: |
      electric = filter_rows(table="trips", column="bike", op="=", value="electric")
      annual = filter_rows(table="riders", column="membership", op="=", value="annual")
      both = join_tables(left=electric["table"], right=annual["table"], on="rider_id")
      both["row_count"]
  - id: never-rode
    kind: join
    question: What are the names of the riders who have made no trip?
    sql: SELECT name FROM riders WHERE rider_id NOT IN (SELECT rider_id FROM trips)
    plan: |
      idle = join_tables(left="riders", right="trips", on="rider_id", keep="unmatched")
      page = read_rows(table=idle["table"], columns=["name"])
      [row["name"] for row in page["rows"]]
  - id: best-station
    kind: composed
    question: Which station's trips brought in the most in fares? Give its name.
    sql: SELECT station FROM trips JOIN stations USING (station_id) GROUP BY 1 ORDER BY sum(fare) DESC LIMIT 1
    plan: |
      started = join_tables(left="trips", right="stations", on="station_id")
      fares = group_rows(table=started["table"], by="station", aggregate="sum", column="fare")
      ranked = sort_rows(table=fares["table"], by="value", descending=True)
      page = read_rows(table=ranked["table"], limit=1)
      page["rows"][0]["station"]
