# For each rule, tools that should trip it and tools that shouldn't. A tool is a Python signature, or an MCP
# definition. After " # " comes a docstring, in which " / " starts a new line. In a list, the last is judged.
opaque-name:
  trips:
    - "fn1(project: str)"
    - "do_it(project: str)"
    - "get_data(project: str)"
    - "processRequest(project: str)"
    - "get_prj_fld(project: str)"
    - "tool_7(project: str)"
    - "api_call_v2(project: str)"
    - "get_project(p1: str, p2: str)"
    - "get_project(a: str, b: str)"
    - "get_project(arg0: int) # Get it. / Args: /     arg0: The project."
    - "get_project(x: str)"
    - "save_note(data: str)"
    - {name: getProject, properties: {filter: {type: object, properties: {fld: {type: string}}}}}
  passes:
    - "get_project_field(project: str, field: str)"
    - "add_numbers(a: float, b: float)"
    - "add(a: float, b: float)"
    - "draw_line(x1: int, y1: int, x2: int, y2: int)"
    - "search(q: str) # Search the web. / Args: /     q: The words to look for."
    - "run_sql(query: str)"
    - "read_query(query: str)"
    - "getPRDiff(prNumber: int, cc: str)"
    - "get_forecast(lat: float, lng: float, tz: str)"
    - "proje_bilgisi_getir(proje: str, alan: str)"
    - "update_address(line1: str, line2: str, id: int)"
    - {name: 查询天气, properties: {城市: {type: string}}}
    - {name: s3.list-buckets, properties: {from: {type: string}, $top: {type: integer}}}
free-string:
  trips:
    - "get_project_field(project: str, field: str)"
    - "list_orders(status: str | None = None)"
    - "list_orders(sortOrder: str)"
    - "get_weather(scale: str) # Weather. / Args: /     scale: celsius or fahrenheit"
    - "ship(speed: str) # Ship it. / Args: /     speed: One of: ground, air, sea."
    - "ship(speed: str) # Ship it. / Args: /     speed: How fast (ground, air or sea)."
    - "ship(speed: str) # Ship it. The speed must be 'ground' or 'air'."
    - "ship(speeds: list[str]) # Ship it. / Args: /     speeds: ground|air|sea"
    - "getir(bilgi: str) # Getirir. / Args: /     bilgi: İstenen bilgi: butce, personel veya sure."
    - 'senden(art: str) # Sendet. / Args: /     art: Entweder "Brief" oder "Paket".'
    - "sort_items(by: str) # Sort. / Args: /     by: Can be price, rating, or date"
    - "ship(speed: str) # Ship it. / Args: /     speed: Either ground or air."
    - ["set_plan(plan: Literal['free', 'pro'])", "count_accounts(plan: str)"]
    - {name: ship, properties: {speed: {type: string, pattern: "^(ground|air)$"}}}
    - {name: ship, properties: {speed: {type: string, description: 速度：陆运、空运或海运。}}}
    - name: listTickets
      properties: {where: {anyOf: [{$ref: "#/$defs/Where"}, {type: "null"}]}}
      $defs: {Where: {type: object, properties: {priority: {anyOf: [{type: string}, {type: "null"}]}}}}
  passes:
    - "list_orders(status: Literal['paid', 'open'] | None = None)"
    - "list_orders(status_code: int, city: str, since: datetime.date)"
    - "get_weather(city: str) # Weather. / Args: /     city: A city, such as 'Oslo' or 'Lima'."
    - "get_repo(repo: str) # Get it. / Args: /     repo: Name or URL"
    - "get_user(who: str) # Get it. / Args: /     who: The user (id, email or login)."
    - "search_notes(query: str) # Search. / Args: /     query: Matched in title, body or tags."
    - "get_file(branch: str) # Get it. / Args: /     branch: Optional, lowercase."
    - "get_file(branch: str) # Get it. / Args: /     branch: One of the repository's branches."
    - "get_file(ref: str) # Get it. / Args: /     ref: A revision (branch, tag or SHA)."
    - "get_repo(owner: str) # Get it. / Args: /     owner: Its owner (username or organization)"
    - "geocode(near: str) # Find it. / Args: /     near: city or postcode"
    - "list_days(since: str) # Days. / Args: /     since: Start (YYYY-MM-DD or ISO-8601)"
    - "format_day(date_format: str, mime_type: str)"
    - "distinct_values(collection: str, field: str)"
    - {name: ship, properties: {type: {type: string, oneOf: [{const: air}, {const: sea}]}}}
    - {name: ship, properties: {type: {type: string, pattern: "^[A-Z]{3}$"}}}
    - {name: ship, properties: {mode: {$ref: "#/$defs/Mode"}}, $defs: {Mode: {type: string, enum: [air, sea]}}}
action-switch:
  trips:
    - "manage_order(action: str, order_id: int)"
    - "manage_order(action: Literal['refund', 'ship'], order_id: int)"
    - "files(op: Literal['read', 'write', 'delete'], path: str)"
    - "call_api(method: Literal['GET', 'POST', 'DELETE'], path: str)"
    - "calendar(actionType: Literal['createEvent', 'deleteEvent'])"
    - "proje(islem: str)"
    - name: issues
      properties: {request: {oneOf: [{$ref: "#/$defs/Open"}, {$ref: "#/$defs/Shut"}]}}
      $defs:
        Open: {type: object, properties: {action: {const: create}, title: {type: string}}}
        Shut: {type: object, properties: {action: {const: close}, id: {type: integer}}}
  passes:
    - "calculate(a: float, operation: Literal['add', 'subtract', 'multiply'], b: float)"
    - "filter_rows(op: Literal['=', '<'], value: str)"
    - "list_audit_events(action: Literal['create', 'delete'])"
    - "run_shell(command: str)"
    - "pay_invoice(method: Literal['card', 'transfer'])"
    - "plan_route(mode: Literal['walk', 'drive'])"
    - "create_banner(call_to_action: str)"
free-form-params:
  trips:
    - "run_report(params: dict)"
    - "run_report(criteria: dict[str, Any] | None = None)"
    - "run_report(options: dict[str, str])"
    - "run_report(payload: Any)"
    - "run_report(params: str)"
    - "add_rows(rows: list[dict])"
    - "run_report(where: str) # Run it. / Args: /     where: A JSON object of conditions."
    - {name: runReport, additionalProperties: true}
    - {name: runReport, properties: {body: {$ref: "#/$defs/Body"}}, $defs: {Body: {type: object}}}
  passes:
    - "label_issue(labels: dict[str, str])"
    - "run_program(args: list[str])"
    - "set_cell(value: Any)"
    - "get_time()"
    - {name: runReport, properties: {params: {type: object, properties: {year: {type: integer}}}}}
    - name: saveTree
      properties: {config: {$ref: "#/$defs/Node"}}
      $defs: {Node: {type: object, properties: {options: {$ref: "#/$defs/Node"}}}}
overlap:
  trips:
    - ["find_orders() # Orders by status.", "search_orders() # Look through the order book."]
    - ["get_order() # One order.", "get_order_details() # Everything about a purchase."]
    - ["fetchUserById() # A user.", "get_user() # Somebody."]
    - ["create_ticket() # Open one.", "create_ticket_v2() # File a case."]
    - ["find_customer() # By name.", "search_customers() # Look people up."]
    - ["check_order_status() # Where is it?", "get_order_status() # The status."]
    - ["orders_list() # The book.", "query_orders() # Purchases."]
    - ["get_buyer() # Get a customer record by its id.", "load_client() # Fetch the customer record by id."]
    - ["butce_getir() # Projenin bütçesini döndürür.", "proje_oku() # Projenin bütçesini döndürür."]
  passes:
    - ["get_order() # Get one order.", "list_orders() # List the orders."]
    - ["create_order() # Make an order.", "delete_order() # Remove an order."]
    - ["get_user_by_email() # Get a user by email.", "get_user_by_id() # Get a user by id."]
    - ["list_issues() # Page through issues. For words, use search_issues.", "search_issues() # Find issues."]
    - - "list_orders() # Get one page of the shop's orders, newest first, with a total count and cursor."
      - "list_products() # Get one page of the shop's products, newest first, with a total count and cursor."
    - ["get_weather()", "get_time()"]
    - ["read_file() # Return its text.", "get_file_info() # Its size and dates."]
    - - "get_weather() # Part of the Acme cloud platform suite. Requires an active signed contract. Weather."
      - "book_room() # Part of the Acme cloud platform suite. Requires an active signed contract. Rooms."
      - "send_parcel() # Part of the Acme cloud platform suite. Requires an active signed contract. Parcels."
    - ["get_ipv4_address() # The short form.", "get_ipv6_address() # The long form."]
    - ["convert_csv_to_json() # Convert CSV to JSON.", "convert_json_to_csv() # Convert JSON to CSV."]
no-when-not:
  trips:
    - "get_weather()"
    - "get_weather() # Get the weather for a city. Use this when the user asks about it."
    - "get_user() # Get a user. Returns null if the user does not exist."
    - "get_user() # Get a user. Returns ids instead of names."
    - "get_user() # Get a user. The email is shown only if it is public."
    - ["find_parts()", "get_stock() # Get the stock of a part. Call find_parts first for the sku."]
    - ["search()", "get_page() # Get the page that a search found, to see its text."]
    - "hava_durumu() # Bir şehrin hava durumunu döndürür."
  passes:
    - "get_weather() # Get today's weather. Not for forecasts."
    - "get_weather() # Get today's weather. Don’t use it for past days."
    - "get_weather() # Get today's weather. When NOT to use: forecasts."
    - "get_weather() # Get today's weather. It does not cover the sea."
    - "send_alert() # Page the engineer. Use this tool only for outages."
    - ["get_forecast()", "get_weather() # Get today's weather. For later days, use get_forecast."]
    - "hava_durumu() # Bugünün havasını döndürür. Tahmin için kullanmayın."
    - "wetter() # Das heutige Wetter. Nicht für Vorhersagen."
    - "meteo() # La météo du jour. Ne pas utiliser pour les prévisions."
    - "weather() # 查询今天的天气。不适用于预报。"
    - ["get_forecast()", "saa() # Tämän päivän sää. Ennusteita varten on get_forecast."]
identity-argument:
  trips:
    - "list_invoices(user_id: str)"
    - "listInvoices(tenantID: str)"
    - "get_account_balance(account_id: str)"
    - "list_orders_for_user(user: str)"
    - "get_user(current_user_id: str)"
    - "issue_refund(agent_id: str)"
    - "list_orders(customer_id: str) # Orders. / Args: /     customer_id: The id of the logged-in customer."
    - "get_weather(apiKey: str)"
    - "get_repo(github_token: str)"
    - "get_weather(max_retries: int = 3)"
    - {name: getReport, properties: {context: {type: object, properties: {orgId: {type: string}}}}}
  passes:
    - "get_user(user_id: str)"
    - "getAccountDetails(accountId: str)"
    - "add_user_to_group(user_id: str, group_id: str)"
    - "list_orders(customer_id: int, page_token: str, max_tokens: int)"
    - "assign_ticket(assignee_id: str, to_account_id: str)"
    - "get_page(user_agent: str, author: str, idempotency_key: str)"
    - "get_price(token: str) # Price. / Args: /     token: The coin's symbol."
    - "list_repos(owner: str) # Repos. / Args: /     owner: Defaults to the authenticated user."
unbounded-list:
  trips:
    - "list_orders() -> list[str]"
    - "open_orders(max_price: float) -> list[dict] | None"
    - "list_orders(offset: int = 0) -> list[str]"
    - "list_orders(limit: int | None = None) -> list[str]"
    - "search_orders(words: str) -> str"
    - "get_customers() # Get every customer."
    - "list_orders() -> list[str] # The orders of the last 30 days."
    - {name: searchIssues, properties: {q: {type: string}}}
    - {name: recent, returns: {type: object, properties: {results: {type: array, items: {type: object}}}}}
  passes:
    - "list_orders(limit: int = 20) -> list[str]"
    - "listOrders(maxResults: int) -> list[str]"
    - "list_orders(max_orders: int = 5) -> list[str]"
    - "list_orders(cursor: str | None = None) -> list[str]"
    - "search_notes(words: str, top_k: int = 5) -> list[str]"
    - "search_notes(words: str) -> list[str] # Returns at most 10 notes."
    - "list_depots() -> Annotated[list[str], Field(max_length=4)]"
    - "get_orders(order_ids: list[int]) -> list[str]"
    - "embed(text: str) -> list[float]"
    - "get_position() -> tuple[float, float]"
    - "count_orders() -> int # Count all orders."
    - "siparisleri_listele(limit: int = 20) -> list[str]"
    - {name: getOrder, properties: {id: {type: string}}}
    - {name: getOrder, returns: {type: object, properties: {id: {type: string}, items: {type: array, items: {}}}}}
no-dry-run:
  trips:
    - "delete_order(order_id: int)"
    - "issue_refund(order_id: int)"
    - "sendEmail(to: str, confirm: bool)"
    - {name: github_create_issue, writes: true}
    - {name: archive, writes: true}
    - ["preview_invoice()", "delete_invoice()"]
  passes:
    - "delete_order(order_id: int, dry_run: bool = False)"
    - "refund_status(order_id: int)"
    - "get_update_history(order_id: int)"
    - "add(a: int, b: int)"
    - ["preview_refund()", "issue_refund()"]
    - {name: deleteOrder, writes: true, properties: {validateOnly: {type: boolean}}}
    - {name: searchIssues, writes: true}
    - {name: create_chart}
many-optional:
  trips:
    - "find_flats(city='', rooms=0, floor=0, lift=False, garden=False, pets=False)"
    - name: findFlats
      required: [where]
      properties:
        where: {type: object, properties: {city: {}, rooms: {}, floor: {}, lift: {}, garden: {}, pets: {}}}
  passes:
    - "find_flats(city='', rooms=0, floor=0, lift=False, garden=False, limit=20, offset=0)"
    - "add_flat(city: str, rooms: int, floor: int, lift: bool, garden: bool, pets: bool, rent: float)"
dropped-keyword:
  trips:
    - "list_orders(limit: int = 20)"
    - "list_orders(limit: Annotated[int, Field(le=10)]) # Orders. / Args: /     limit: Up to 100."
    - "list_orders(since: datetime.date | None = None)"
    - {name: ship, properties: {code: {type: string, pattern: "^[A-Z]{3}$"}}}
    - {name: ship, properties: {mode: {$ref: "#/$defs/Mode"}}, $defs: {Mode: {enum: [air, sea]}}}
    - {name: ship, properties: {mode: {oneOf: [{const: air}, {const: sea}]}}}
  passes:
    - "list_orders(status: Literal['paid', 'open'] | None = None, newest: bool = False)"
    - "list_orders(limit: Annotated[int, Field(le=100)] = 20) # Orders. / Args: /     limit: 20, and up to 100."
    - "list_orders(limit: int = 20) # List orders. The limit is 20 unless given."
    - "list_orders(since: datetime.date) # Orders. / Args: /     since: As YYYY-MM-DD."
    - {name: grep, properties: {pattern: {type: string}, format: {type: string}, default: {type: string}}}
